//! Calls a plain export.
//!
//! Wasmtime checks the types of a dynamic call each time, which costs a quarter of it. Most
//! functions take one string and give a simple value, and those are called through their types.

use wasmtime::Store;
use wasmtime::component::{Func, Lift, Val};

use crate::guest::State;

type OfText = Box<dyn Fn(&mut Store<State>, &str) -> wasmtime::Result<Val> + Send + Sync>;

pub(crate) struct Plain {
    function: Func,
    of_text: Option<OfText>,
}

impl Plain {
    pub(crate) fn new(function: Func, store: &Store<State>) -> Self {
        let of_text = giving(function, store, Val::String)
            .or_else(|| giving(function, store, Val::Bool))
            .or_else(|| giving(function, store, Val::U32))
            .or_else(|| giving(function, store, Val::S32))
            .or_else(|| giving(function, store, Val::U64))
            .or_else(|| giving(function, store, Val::S64))
            .or_else(|| giving(function, store, Val::Float64));
        Self { function, of_text }
    }

    #[inline]
    pub(crate) fn call(&self, store: &mut Store<State>, record: &[Val]) -> wasmtime::Result<Val> {
        if let (Some(call), [Val::String(text)]) = (&self.of_text, record) {
            return call(store, text);
        }
        let mut returned = Val::Bool(false);
        self.function.call(store, record, std::slice::from_mut(&mut returned))?;
        Ok(returned)
    }
}

/// If the function gives a `T`, or a `result` of that and a string.
fn giving<T: Lift + 'static>(
    function: Func,
    store: &Store<State>,
    value: fn(T) -> Val,
) -> Option<OfText> {
    let outcome = move |outcome: Result<T, String>| match outcome {
        Ok(success) => value(success),
        Err(reason) => Val::Result(Err(Some(Val::String(reason).into()))),
    };
    typed(function, store, value).or_else(|| typed(function, store, outcome))
}

fn typed<T: Lift + 'static>(
    function: Func,
    store: &Store<State>,
    value: impl Fn(T) -> Val + Send + Sync + 'static,
) -> Option<OfText> {
    let typed = function.typed::<(&'static str,), (T,)>(store).ok()?;
    Some(Box::new(move |store, text| Ok(value(typed.call(store, (text,))?.0))))
}
