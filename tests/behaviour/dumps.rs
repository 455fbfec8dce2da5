//! `DIMPREC_DUMP`, which is read once, and so is tested in processes of its own.

use std::process::Command;

use dimprec::prelude::*;

#[test]
fn one_expression_twice() -> Result<()> {
    let x = tensor![1.0, 2.0, 3.0];
    for _ in 0..2 {
        // Reading it as another type would make a plan of its own.
        assert_eq!(prec!(chop = e4m3 => dims!((x * 3).sum(0)))?.item::<f32>()?, 18.0);
    }
    Ok(())
}

/// What the test above prints to stderr.
fn dump(setting: &str) -> String {
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", "--nocapture", "dumps::one_expression_twice"]).env("DIMPREC_DUMP", setting);
    let output = test.output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_form_is_printed_when_a_plan_is_made() {
    let text = dump("1");
    let passes: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix("== after ")?.strip_suffix(" ==")).collect();
    assert_eq!(passes, ["writing", "rounding", "import", "masking", "fusion", "layout", "scheduling"], "{text}");
    assert!(text.contains("written sum along [0] chop (e4m3)"), "{text}");
    assert_eq!(dump("0"), "");
}
