//! The wide benchmark: many short programs of the kinds that people run. `compare_wide.py` checks and times their peers.

mod cross;
mod families;
mod input;
mod measure;
mod program;
mod variation;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use dimprec::Tensor;
use dimprec_benches::Counting;
use program::{Entry, Group};
use variation::Variation;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const USAGE: &str =
    "usage: wide [--held-back] [--small | --large] [--cross[=VARIATION,..] | --list | --save FOLDER] [NAME]...

Prints the median seconds of each program at each size.
  --held-back  also takes the programs that are held back from tuning
  --cross      times each variation against the plain program, at the large size unless --small is given
  --list       prints each case and its group
  --save       writes the inputs and results of each case to FOLDER/NAME-SIZE.npz";

const SIZE_NAMES: [&str; 2] = ["small", "large"];

type Outcome<T> = Result<T, Box<dyn Error>>;

enum Job {
    Time,
    Cross(Vec<Variation>),
    List,
    Save(PathBuf),
}

fn entry_named(name: &str) -> Outcome<Entry> {
    Ok(families::all().find(|entry| entry.name == name).ok_or(format!("there is no program {name}; see --list"))?)
}

fn variation_named(name: &str) -> Outcome<Variation> {
    let found = Variation::ALL.into_iter().find(|variation| variation.name().eq_ignore_ascii_case(name));
    Ok(found.ok_or(format!("there is no variation {name}; there are {:?}", Variation::ALL))?)
}

/// The variations in a list with commas, and their baselines.
fn variations_named(names: &str) -> Outcome<Vec<Variation>> {
    let named = names.split(',').map(variation_named).collect::<Outcome<Vec<_>>>()?;
    let is_needed = |variation: &Variation| named.iter().any(|own| own == variation || own.baseline().0 == *variation);
    Ok(Variation::ALL.into_iter().filter(|variation| *variation == Variation::Plain || is_needed(variation)).collect())
}

fn save(entry: &Entry, size: usize, path: &Path) -> Outcome<()> {
    let program = (entry.at_size)(size);
    let inputs = program.draw_inputs()?;
    let results = program.body.run(&mut inputs.clone())?;
    let numbered = |role: &'static str, tensors: Vec<Tensor>| {
        tensors.into_iter().enumerate().map(move |(number, tensor)| (format!("{role}_{number}"), tensor))
    };
    Ok(Tensor::save_all(path, numbered("input", inputs).chain(numbered("result", results)))?)
}

/// Tells whether every case ran.
fn run(arguments: &[String]) -> Outcome<bool> {
    if let [flag, name, size, variation] = arguments
        && flag == measure::CHILD_FLAG
    {
        measure::in_this_process(&entry_named(name)?, size.parse()?, variation_named(variation)?)?;
        return Ok(true);
    }
    let (mut job, mut takes_held_back, mut only_size, mut entries) = (Job::Time, false, None, Vec::new());
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--held-back" => takes_held_back = true,
            "--small" | "--large" => only_size = Some(&argument[2..]),
            "--cross" => job = Job::Cross(Variation::ALL.to_vec()),
            "--list" => job = Job::List,
            "--save" => job = Job::Save(arguments.next().ok_or(USAGE)?.into()),
            flag if flag.starts_with('-') => {
                job = Job::Cross(variations_named(flag.strip_prefix("--cross=").ok_or(USAGE)?)?)
            }
            name => entries.push(entry_named(name)?),
        }
    }
    let is_hidden = |entry: &Entry| entry.group == Group::HeldBack && !takes_held_back;
    if let Some(entry) = entries.iter().find(|entry| is_hidden(entry)) {
        return Err(format!("{} is held back; add --held-back to run it", entry.name).into());
    }
    if entries.is_empty() {
        entries.extend(families::all().filter(|entry| !is_hidden(entry)));
    }
    if matches!(job, Job::Cross(_)) {
        only_size = only_size.or(Some("large"));
    }
    let mut cases = Vec::new();
    for entry in entries {
        let sizes =
            entry.sizes.iter().copied().zip(SIZE_NAMES).filter(|size| only_size.is_none_or(|only| only == size.1));
        cases.extend(sizes.map(|(size, size_name)| (entry, size, size_name)));
    }
    if let Job::Cross(variations) = &job {
        return Ok(cross::run(&cases, variations));
    }
    let mut all_ran = true;
    for (entry, size, size_name) in cases {
        if let Err(error) = run_case(&job, &entry, size, size_name) {
            eprintln!("{} {size_name}: {error}", entry.name);
            all_ran = false;
        }
    }
    Ok(all_ran)
}

fn run_case(job: &Job, entry: &Entry, size: usize, size_name: &str) -> Outcome<()> {
    let name = entry.name;
    if let Job::Save(folder) = job {
        std::fs::create_dir_all(folder)?;
        save(entry, size, &folder.join(format!("{name}-{size_name}.npz")))?;
    } else if let Job::List = job {
        println!("{name:28}{size_name:8}{}", entry.group.name());
    } else if let Some(measurement) = measure::in_child(entry, size, Variation::Plain)? {
        println!("{name:28}{size_name:8}{:.3e}", measurement.seconds);
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Vec::from_iter(std::env::args().skip(1))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
