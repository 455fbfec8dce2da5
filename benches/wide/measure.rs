//! Measures each case in a process of its own, so that the pool starts empty and a runaway can be stopped.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use dimprec::Tensor;
use dimprec_benches::{median_seconds, peak_bytes};

use crate::program::Entry;
use crate::variation::Variation;

/// The first argument of a child process. The program's name, its size and the variation follow.
pub const CHILD_FLAG: &str = "--case";

const BUDGET: Duration = Duration::from_millis(100);
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MEMORY_LIMIT_KB: usize = 3 << 20;
const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Measurement {
    pub seconds: f64,
    /// The most bytes that the first call held at once.
    pub peak: f64,
    /// The bytes of the inputs and the results.
    pub data: f64,
}

fn bytes(tensors: &[Tensor]) -> usize {
    tensors.iter().map(|tensor| tensor.len() * tensor.dtype().size()).sum()
}

/// The child's side: prints the fields of a [`Measurement`], or nothing if there is no such case.
pub fn in_this_process(entry: &Entry, size: usize, variation: Variation) -> dimprec::Result<()> {
    let Some(mut case) = variation.case(entry, size)? else { return Ok(()) };
    // What drawing the inputs freed would otherwise serve the first call, uncounted.
    let spare = take_spare_buffers(&case.inputs)?;
    let mut results = Ok(Vec::new());
    let peak = peak_bytes(|| results = case.run());
    let data = bytes(&case.inputs) + bytes(&results?);
    drop(spare);
    let start = Instant::now();
    case.run()?;
    let once = start.elapsed();
    let seconds = if once > BUDGET { once.as_secs_f64() } else { median_seconds(BUDGET, || case.run()) };
    println!("{seconds} {peak} {data}");
    Ok(())
}

fn take_spare_buffers(inputs: &[Tensor]) -> dimprec::Result<Vec<Tensor>> {
    inputs.iter().map(|input| input.dtype().empty(input.len())).collect()
}

/// `None` where the system does not tell.
fn resident_kb(process: u32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()
}

/// `None` if the variation means nothing for this program.
pub fn in_child(entry: &Entry, size: usize, variation: Variation) -> Result<Option<Measurement>, Box<dyn Error>> {
    let mut child = Command::new(std::env::current_exe()?)
        .args([CHILD_FLAG, entry.name, &size.to_string(), &variation.name()])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        let is_too_large = resident_kb(child.id()).is_some_and(|held| held > MEMORY_LIMIT_KB);
        if is_too_large || start.elapsed() > TIME_LIMIT {
            child.kill()?;
            child.wait()?;
            let limit = if is_too_large { format!("{} GB", MEMORY_LIMIT_KB >> 20) } else { format!("{TIME_LIMIT:?}") };
            return Err(format!("stopped at {limit}").into());
        }
        std::thread::sleep(POLL);
    }
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status).into());
    }
    let fields =
        String::from_utf8(output.stdout)?.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok(if let [seconds, peak, data] = fields[..] { Some(Measurement { seconds, peak, data }) } else { None })
}
