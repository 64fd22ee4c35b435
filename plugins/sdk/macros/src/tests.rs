use quote::ToTokens;

/// The compile error for the first function of `source`.
fn error(source: &str) -> String {
    let file = syn::parse_file(source).unwrap();
    let function = file.items.iter().find(|item| super::is_udf(item)).unwrap().to_token_stream();
    super::expand(Default::default(), function, Some(&file)).unwrap_err().to_string()
}

#[test]
fn each_mistake_is_explained() {
    for (source, explanation) in [
        ("#[udf] fn f(n: usize) -> u8 {}", "`usize` has no SQL form; use bool"),
        ("#[udf] fn f(s: &mut str) -> u8 {}", "has no SQL form"),
        ("#[udf] fn f(p: &Pattern) -> u8 {}", "so return a `Result`"),
        ("#[udf] fn f() -> Elsewhere {}", "from the top level of this file"),
        ("#[udf] mod m { fn step() -> u8 {} }", "either `step`, `merge` and `finish`, or `scan`"),
        ("#[udf] fn f(n: u8) {}", "must return a value"),
        ("#[udf] async fn f() -> u8 {}", "cannot be async"),
        ("#[udf] fn f<T>(t: T) -> u8 {}", "generic only over lifetimes"),
        ("#[udf] fn f((a, b): (u8, u8)) -> u8 {}", "as `name: Type`"),
        ("#[udf] fn f() -> Option<Option<u8>> {}", "options cannot nest"),
        ("#[udf] fn f() -> HashMap<Option<u8>, u8> {}", "the key of a MAP cannot be NULL"),
        ("#[udf] fn f() -> Vec<Result<u8, E>> {}", "only the whole return type"),
        ("#[udf] fn f() -> P {} struct P(u8);", "`P` needs named fields"),
        ("#[udf] fn f() -> P {} struct P { x: u128 }", "`P.x`: `u128` has no SQL form"),
        ("#[udf] fn f() -> P {} struct P { x: Vec<P> }", "`P` contains itself"),
        ("#[udf] fn f() -> E {} enum E { A(u8) }", "`E` needs cases without fields"),
    ] {
        let error = error(source);
        assert!(error.contains(explanation), "{source}: {error}");
    }
}
