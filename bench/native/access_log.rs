//! Prints the seconds that the example plugin takes over the lines of a file. udfs.py makes this the
//! `main.rs` of a copy of it.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

#[path = "lib.rs"]
pub mod plugin;

fn main() -> Result<(), Box<dyn Error>> {
    let text = std::fs::read_to_string(std::env::args().nth(1).ok_or("name a file")?)?;
    let (lines, began) = (Vec::from_iter(text.lines()), Instant::now());
    for line in lines {
        black_box(plugin::parse_access_log(line)?);
    }
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
