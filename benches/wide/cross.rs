//! Crosses programs with every variation, and lists the cliffs.

use crate::measure::{self, Measurement};
use crate::program::Entry;
use crate::variation::Variation;

/// How many of the worst each list shows.
const LISTED: usize = 25;
const MB: f64 = 1e6;
/// A peak below this is bookkeeping, whose growth says nothing.
const LEAST_PEAK: f64 = MB;

struct Crossing {
    label: String,
    variation: Variation,
    own: Measurement,
    baseline: Measurement,
}

impl Crossing {
    fn time_ratio(&self) -> f64 {
        self.own.seconds / self.baseline.seconds
    }

    /// The time ratio for equal work.
    fn slowdown(&self) -> f64 {
        self.time_ratio() / self.variation.baseline().1
    }

    fn memory_ratio(&self) -> f64 {
        self.own.peak.max(LEAST_PEAK) / self.baseline.peak.max(LEAST_PEAK)
    }

    fn is_grown(&self) -> bool {
        matches!(self.variation, Variation::Grown | Variation::GrownGradient)
    }

    fn print(&self) {
        println!(
            "{:36}{:15}{:>11.3}{:>9.2}{:>10.1}{:>9.2}{:>10.1}",
            self.label,
            self.variation.name(),
            self.own.seconds * 1e3,
            self.time_ratio(),
            self.own.peak / MB,
            self.memory_ratio(),
            self.own.data / MB
        );
    }
}

fn print_heading(title: &str) {
    println!("\n{title}\n{:51}{:>11}{:>9}{:>10}{:>9}{:>10}", "", "ms", "ratio", "peak MB", "ratio", "data MB");
}

fn list_worst<'a>(title: &str, crossings: impl Iterator<Item = &'a Crossing>, badness: fn(&Crossing) -> f64) {
    let mut crossings = Vec::from_iter(crossings);
    crossings.sort_by(|a, b| badness(b).total_cmp(&badness(a)));
    print_heading(title);
    for crossing in crossings.iter().take(LISTED) {
        crossing.print();
    }
}

/// Takes each program with a size and the name of that size, and tells whether every case ran.
pub fn run(cases: &[(Entry, usize, &str)], variations: &[Variation]) -> bool {
    let (mut crossings, mut failures) = (Vec::<Crossing>::new(), Vec::new());
    print_heading("Ratios are over the plain program, and those of GrownGradient over Gradient.");
    for (entry, size, size_name) in cases {
        let label = format!("{} {size_name}", entry.name);
        let first = crossings.len();
        for &variation in variations {
            match measure::in_child(entry, *size, variation) {
                Ok(Some(own)) => {
                    let earlier = crossings[first..].iter().find(|other| other.variation == variation.baseline().0);
                    let baseline = earlier.map_or(own, |earlier| earlier.own);
                    let crossing = Crossing { label: label.clone(), variation, own, baseline };
                    crossing.print();
                    crossings.push(crossing);
                }
                Ok(None) => {}
                Err(error) => failures.push(format!("{label:36}{:15}{error}", variation.name())),
            }
        }
    }
    let grown = || crossings.iter().filter(|crossing| crossing.is_grown());
    list_worst("The worst slowdowns", crossings.iter().filter(|crossing| !crossing.is_grown()), Crossing::slowdown);
    list_worst("The worst growth of time, for ten times the work", grown(), Crossing::time_ratio);
    list_worst("The most memory, over that of the inputs and results", grown(), |grown| {
        grown.own.peak / grown.own.data
    });
    if !failures.is_empty() {
        println!("\nThese failed:\n{}", failures.join("\n"));
    }
    failures.is_empty()
}
