//! Regions, settings and recipes.

use dimprec::prelude::*;
use dimprec_tests::assert_error;

use super::spread;

/// 1.1 as the factors of this place have it.
fn probe() -> f32 {
    dims!((tensor![1.1] * tensor![1.0]).sum(0)).and_then(|sum| sum.item()).unwrap()
}

#[test]
fn patterns_match_whole_paths() -> Result<()> {
    let cases = [
        ("a", "a", true),
        ("a", "a/b", true),
        ("a", "b/a", false),
        ("*/b", "a/b", true),
        ("*/c", "a/b/c", false),
        ("**/c", "a/b/c", true),
        ("**/c", "c", true),
        ("a/**/d", "a/b/d/c/d", true),
        ("layer*", "layer12", true),
        ("l*r1", "layer12", false),
        (" a b / c ", "a b/c", true),
        ("a\\*\\:\\#", "a*:#", true),
        ("a\\*", "ab", false),
    ];
    for (pattern, path, applies) in cases {
        let recipe: Recipe = format!("{pattern}: factors = e2m1").parse()?;
        let (got, checked) = prec!(recipe = (&recipe) => (prec!(name = path => probe()), recipe.check()));
        assert_eq!((got == 1.0, checked.is_ok()), (applies, applies), "{pattern} on {path}");
        assert_eq!(recipe.to_string().parse::<Recipe>()?, recipe);
    }
    Ok(())
}

#[test]
fn later_lines_and_inner_scopes_win() -> Result<()> {
    let recipe: Recipe =
        "\u{feff}# fp4\r\n*: factors = e2m1, round = up\r\n\r\nb: factors = e4m3 # more bits\r".parse()?;
    assert_eq!(recipe.to_string(), "*: factors = e2m1, round = up\nb: factors = e4m3\n");
    prec!(recipe = (&recipe) => {
        assert_eq!([probe(), prec!(name = "a" => probe()), prec!(name = "b" => probe())], [1.1, 1.5, 1.125]);
        assert_eq!(prec!(name = "a" => prec!(factors = off => probe())), 1.1);
        assert_eq!(prec!(name = "a", factors = off => probe()), 1.5);
        assert_eq!(par_map(["a", "b"], |name| prec!(name = name => probe())), [1.5, 1.125]);
    });
    assert_eq!(prec!(name = "a" => probe()), 1.1);
    Ok(())
}

#[test]
fn mistakes_get_their_line_and_the_nearest_name() {
    let mistakes = [
        ("a: factors = e4m3\n\nb: factors = mxpf4", "line 3", "`mxfp4`"),
        ("a: factor = e4m3", "line 1", "`factors`"),
        ("# first\na: unit = h1000", "line 2", "`h100`"),
        ("a factors = e4m3", "line 1", "pattern: key = value"),
        ("a//b: chop = e4m3", "line 1", "empty name"),
        ("a:", "line 1", "no settings"),
        ("a: chop = (format)", "line 1", "only in `prec!`"),
        ("a: chop = e4m3, chop = off", "line 1", "twice"),
        ("a: name = \"b\"", "line 1", "rename"),
        ("a: factors = [e4m3]", "line 1", "[left, right]"),
    ];
    for (text, line, hint) in mistakes {
        assert_error!(text.parse::<Recipe>(), Invalid, line, hint);
    }
    let recipe: Recipe = "layer0: factors = e4m3\n**/mpl: factors = e4m3".parse().unwrap();
    prec!(recipe = (&recipe) => {
        prec!(name = "layer0/mlp" => probe());
        assert_error!(recipe.check(), Invalid, "line 2", "`**/mpl`", "did you mean `mlp`?");
    });
}

#[test]
fn settings_print_as_they_parse() -> Result<()> {
    let text = "round = up, chop = float(5, 3), dtype = f64, subnormals = false, seed = 7, flip = 0.5, constants = rounded, \
        factors = [absmax(e4m3) block(128), nvfp4 stochastic], unit = b200 taking(e2m1, 64, 25), promote = 128, name = \"a, b\"";
    let settings: Settings = text.parse()?;
    assert_eq!(settings.to_string(), text);
    assert_eq!(settings.scope(|| Precision::current().chop()), Some("float(5, 3) up no_subnormals flip=0.5".parse()?));
    assert_eq!("chop=e4m3,".parse::<Settings>()?, " chop = E4M3".parse()?);
    for scaled in [Scaled::NVFP4_ONE_LEVEL, Scaled::mx(Format::FP16).block(7), Scaled::affine(3).rounding(Rounding::Up)]
    {
        assert_eq!(scaled.to_string().parse::<Scaled>()?, scaled);
    }
    Ok(())
}

#[test]
fn reports_name_the_region() -> Result<()> {
    let (x, w) = (spread(&[40, 64], 1), spread(&[64, 64], 2));
    let model = |first: &str| {
        let hidden = prec!(name = first => prec!(name = "up" => x.matmul(&w)));
        prec!(name = "down" => hidden.matmul(&w))
    };
    let rounded = prec!(factors = mxfp8_e4m3 => model("layer0"));
    let audit = rounded.audit()?;
    assert!(audit.first_overflow().is_none() && audit.rows.iter().all(|row| row.total < 0.1), "{audit}");
    assert!(audit.to_string().contains("layer0/up"));
    let summary = audit.by_region();
    assert_eq!(
        Vec::from_iter(summary.rows.iter().map(|row| (row.region, row.roundings))),
        [("layer0/up", 2), ("down", 2)]
    );
    // The two share a plan.
    for first in ["layer0", "layer1"] {
        model(first).eval()?;
        let regions: Vec<&str> = model(first).explain().steps.iter().map(|step| step.region).collect();
        assert_eq!(regions, [&format!("{first}/up"), "down"]);
    }
    assert_error!(prec!(name = "head" => x.matmul(&x)).eval(), ShapeMismatch, "in region head");
    let gathered = prec!(name = "embed" => expr!(x[tensor![99]]));
    assert_eq!(prec!(name = "other" => gathered.eval()).unwrap_err().report().region(), "embed");
    Ok(())
}
