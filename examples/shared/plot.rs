//! Line plots with a logarithmic vertical axis, as SVG.

use std::path::Path;

use plotters::prelude::*;

use crate::Outcome;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    BLACK,
];
const FONT: &str = "sans-serif";

/// What the horizontal positions mean.
pub enum Horizontal {
    /// Position `k` is the `k`th of these.
    Names(Vec<String>),
    Numbers,
    /// A position is the base-10 logarithm of its label.
    Decades,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub horizontal: Horizontal,
    /// Each with its name. A point that is not positive and finite is left out.
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

fn number(value: f64) -> String {
    if (0.01..1e5).contains(&value) { format!("{}", (value * 1e3).round() / 1e3) } else { format!("{value:.0e}") }
}

/// Round numbers from `low` to `high`, few enough to label on a logarithmic axis.
fn marks(low: f64, high: f64) -> Vec<f64> {
    let decades = || (low.log10().floor() as i32..=high.log10().ceil() as i32).map(|exponent| 10f64.powi(exponent));
    let candidates: Vec<f64> = match high / low {
        ..5.0 => {
            let step = 10f64.powf((high - low).log10().floor()) / 2.0;
            let step = if high - low > 10.0 * step { 2.0 * step } else { step };
            ((low / step) as i32..=(high / step) as i32).map(|count| f64::from(count) * step).collect()
        }
        ..1e3 => decades().flat_map(|decade| [decade, 2.0 * decade, 5.0 * decade]).collect(),
        ratio => decades().step_by(1 + ratio.log10() as usize / 10).collect(),
    };
    candidates.into_iter().filter(|mark| (low..=high).contains(mark)).collect()
}

impl Plot<'_> {
    pub fn save(&self, path: impl AsRef<Path>) -> Outcome {
        let (path, mut svg) = (path.as_ref(), String::new());
        self.draw(&mut svg)?;
        std::fs::write(path, svg).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
        println!("The plot is in {}.", path.display());
        Ok(())
    }

    fn draw(&self, svg: &mut String) -> Outcome {
        let shown = |line: &[(f64, f64)]| {
            line.iter().copied().filter(|point| point.1.is_finite() && point.1 > 0.0).collect::<Vec<_>>()
        };
        let points: Vec<(f64, f64)> = self.lines.iter().flat_map(|line| shown(&line.1)).collect();
        let bounds = |pick: fn(&(f64, f64)) -> f64| {
            points
                .iter()
                .map(|point| (pick(point), pick(point)))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .unwrap_or((1.0, 1.0))
        };
        let ((left, right), (low, high)) = (bounds(|point| point.0), bounds(|point| point.1));
        let (span, ticks) = match &self.horizontal {
            Horizontal::Names(names) => (-0.4..names.len() as f64 - 0.6, names.len() + 1),
            _ => (left..right + 0.03 * (right - left).max(1.0), 8),
        };
        let margin = (high / low).powf(0.05).max(1.05);
        let (low, high) = (low / margin, high * margin);

        let canvas = SVGBackend::with_string(svg, (900, 480)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let canvas = canvas.titled(self.title, (FONT, 22))?;
        let (area, legend) = canvas.split_horizontally(680);
        let mut chart = ChartBuilder::on(&area);
        let mut chart = chart
            .margin(15)
            .x_label_area_size(50)
            .y_label_area_size(75)
            .build_cartesian_2d(span, (low..high).log_scale().with_key_points(marks(low, high)))?;
        let position = |&x: &f64| match &self.horizontal {
            _ if (x - x.round()).abs() > 1e-6 => String::new(),
            Horizontal::Names(names) => names.get(x.round() as usize).cloned().unwrap_or_default(),
            Horizontal::Numbers => format!("{x:.0}"),
            Horizontal::Decades => number(10f64.powf(x)),
        };
        let (mut mesh, value) = (chart.configure_mesh(), |&y: &f64| number(y));
        mesh.x_desc(self.x_label).y_desc(self.y_label).x_labels(ticks);
        mesh.x_label_formatter(&position)
            .y_label_formatter(&value)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 16))
            .draw()?;

        for (((name, line), colour), row) in self.lines.iter().zip(COLOURS.iter().cycle()).zip(0..) {
            // The first line is the widest, so that it shows under one that follows it closely.
            let (style, y) = (colour.filled().stroke_width(if row == 0 { 5 } else { 2 }), 30 + 26 * row);
            chart.draw_series(LineSeries::new(shown(line), style).point_size(if line.len() <= 30 { 3 } else { 0 }))?;
            legend.draw(&PathElement::new([(0, y), (24, y)], style))?;
            legend.draw(&Text::new(name.as_str(), (32, y - 7), (FONT, 16)))?;
        }
        Ok(canvas.present()?)
    }
}
