//! What is particular to Python.

super::promises::keeps_the_promises!("py");
