//! What the program can find out about a model.

use std::path::Path;
use std::time::Instant;

use dimprec::prelude::*;
use dimprec::{Progress, Tuning, tune_with};
use dimprec_examples::{Horizontal, Outcome, Plot};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::integers;
use crate::model::{Model, evaluated};

pub const CANDIDATES: [&str; 3] = ["factors = mxfp4", "factors = mxfp6_e2m3", "factors = mxint8"];

const FORMATS: [(&str, &str); 8] = [
    ("fp32", "off"),
    ("fp16", "fp16"),
    ("bf16", "bf16"),
    ("int8", "symmetric(8)"),
    ("scaled e4m3", "absmax(e4m3)"),
    ("MXFP8", "mxfp8_e4m3"),
    ("NVFP4", "nvfp4"),
    ("MXFP4", "mxfp4"),
];
const MOST_AUDITED_TOKENS: usize = 128;
const TIMED_PASSES: usize = 11;

/// "Weights" rounds the weights of the linear maps of each layer, and "and activations" their inputs too.
pub fn compare_formats(model: &Model, ids: &[i64], plot: &Path) -> Outcome {
    let mut lines = ["weights", "and activations"].map(|name| (name.to_owned(), Vec::new()));
    let progress = ProgressBar::new(FORMATS.len() as u64);
    println!("The perplexity of {} tokens:\n{:14}{:>10}{:>18}", ids.len(), "format", lines[0].0, lines[1].0);
    for (position, (name, format)) in progress.wrap_iter(FORMATS.into_iter().enumerate()) {
        let under = |inputs: &str| {
            let recipe: Recipe = format!("layer*/*/*: factors = [{inputs}, {format}]").parse()?;
            prec!(recipe = (&recipe) => model.perplexity(ids))
        };
        let perplexities = [under("off")?, under(format)?];
        progress.suspend(|| println!("{name:14}{:>10.3}{:>18.3}", perplexities[0], perplexities[1]));
        lines.iter_mut().zip(perplexities).for_each(|(line, perplexity)| line.1.push((position as f64, perplexity)));
    }
    progress.finish_and_clear();
    let horizontal = Horizontal::Names(FORMATS.map(|format| format.0.to_owned()).into());
    Plot { title: "Narrow linear maps", x_label: "format", y_label: "perplexity", horizontal, lines: lines.into() }
        .save(plot)
}

pub fn tune(
    model: &Model,
    ids: &[i64],
    (candidates, percent): (&[Settings], f64),
    save: Option<&Path>,
    plot: &Path,
) -> Outcome {
    let limit = model.perplexity(ids)? * (1.0 + percent / 100.0);
    let bar =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {eta} left")?);
    let follow = |progress: Progress| {
        bar.set_length(progress.most_runs as u64);
        bar.set_position(progress.runs as u64);
    };
    let tuning = tune_with(candidates, limit, || model.perplexity(ids), follow)?;
    bar.finish_and_clear();
    println!("{tuning}\nThe recipe:\n{}\nperplexity {:.4}", tuning.recipe, tuning.loss);
    if let Some(path) = save {
        std::fs::write(path, tuning.recipe.to_string())
            .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    }
    let line = |(number, candidate): (usize, &Settings)| {
        let layers = (0..model.config.layers).map(|layer| (layer as f64, sensitivity(&tuning, layer, number)));
        (candidate.to_string(), layers.collect())
    };
    Plot {
        title: "The sensitivity of each layer",
        x_label: "layer",
        y_label: "change of perplexity, %",
        horizontal: Horizontal::Numbers,
        lines: candidates.iter().enumerate().map(line).collect(),
    }
    .save(plot)
}

/// The sum of the changes that a candidate makes in each region of a layer, in percent.
fn sensitivity(tuning: &Tuning, layer: usize, candidate: usize) -> f64 {
    let own = tuning.regions.iter().filter(|row| row.region.starts_with(&format!("layer{layer}/")));
    own.map(|row| 100.0 * row.sensitivities[candidate].abs() / tuning.base_loss).sum()
}

pub fn audit(model: &Model, ids: &[i64], format: Format, layer: usize) -> Outcome {
    if layer >= model.config.layers {
        return Err(format!("there is no layer {layer}; the model has {}", model.config.layers).into());
    }
    let tokens = ids.len().min(MOST_AUDITED_TOKENS).min(model.config.context);
    let (x, turns) = model.features(&ids[..tokens], layer, evaluated)?;
    let mut audit = prec!(chop = (format) => model.layer(layer, &x, &turns)).audit()?;
    println!("{}", audit.by_region());
    let first_overflow =
        audit.rows.iter().position(|row| row.overflows > 0).map(|position| audit.rows.remove(position));
    audit.rows.sort_by(|a, b| b.growth.total_cmp(&a.growth));
    audit.rows = first_overflow.into_iter().chain(audit.rows).take(10).collect();
    print!("The ten operations of layer {layer} at which the error grows most:\n{audit}");
    Ok(())
}

/// Prints the dtype of the weights, and the median seconds of a forward pass.
pub fn time(model: &Model, recipe: &Recipe, tokens: usize) -> Outcome {
    if !(1..=model.config.context).contains(&tokens) {
        return Err(format!("the model reads 1 to {} tokens at once, not {tokens}", model.config.context).into());
    }
    let (words, mut seconds) = (&model.weights["tokens"], Vec::new());
    let ids = Tensor::randint(0, words.shape()?[0] as i64, tokens)?.to_vec()?;
    for _ in 0..TIMED_PASSES {
        let start = Instant::now();
        prec!(recipe = (recipe) => model.logits(&ids, evaluated))?.eval()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    println!("{}\t{:.4}", words.dtype()?.to_string().to_lowercase(), seconds[TIMED_PASSES / 2]);
    Ok(())
}

/// Compares with any "argmax" and top logits that another program has put in `case`.
pub fn check_logits(model: &Model, ids: &[i64], case: &Value) -> Outcome {
    let known = (integers(&case["argmax"]), integers(&case["last_top_ids"]), case["last_top_logits"].as_array());
    let (Some(argmax), Some(top_ids), Some(top)) = known else { return Ok(()) };
    let (logits, top) = (model.logits(ids, evaluated)?, Vec::from_iter(top.iter().filter_map(Value::as_f64)));
    let (right, gap) = dims!(((logits.argmax(1) == argmax).sum(0), (logits[-1, top_ids] - top).abs().max(0)))?;
    let (right, gap) = (right.item::<i64>()?, gap.item::<f64>()?);
    eprintln!("{right} of {} argmaxes agree, and the top logits are within {gap:.1e}", ids.len());
    Ok(())
}
