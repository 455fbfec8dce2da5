//! Each program under `fail/` must get just the errors beside it. `TRYBUILD=overwrite` rewrites those.

#[test]
fn wrong_programs_get_their_errors() {
    trybuild::TestCases::new().compile_fail("fail/*/*.rs");
}
