//! Any text is read or refused with a place inside it. What is read prints to text that reads back the same.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the module belongs to a larger crate")]

#[path = "../envs/src/input/mod.rs"]
mod input;

use odegym_symbolic::expr::{self, Context, Expr, Printer, operands_first};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let scope = |name: &str| if name.starts_with('x') { Ok(Expr::symbol(name)) } else { Err("unknown".into()) };
    // A small allowance keeps the search among short cases.
    let context = Context { scope: &scope, indices: &[], terms_left: &2000.into() };
    for error in
        [context.elements(text).err(), context.each(text).err(), context.relation(text).err()].into_iter().flatten()
    {
        assert!(text.get(error.span).is_some());
    }
    match context.expression(text) {
        Err(error) => assert!(text.get(error.span).is_some()),
        Ok(read) if operands_first([&read]).iter().all(|node| node.number().is_none_or(f64::is_finite)) => {
            let printed = Printer::default().text(&read);
            match expr::parse(&printed, &scope) {
                Ok(again) => assert_eq!(Printer::default().text(&again), printed),
                Err(error) => assert!(error.message.contains("nests"), "{printed}: {error}"),
            }
        }
        Ok(_) => {}
    }
    if let Err(error) = input::Item::parse("file", text) {
        assert!(!error.to_string().is_empty());
    }
});
