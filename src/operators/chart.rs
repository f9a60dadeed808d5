//! Draws lanes of time spans as SVG. All text in it is the crate's own, so none is escaped.

use std::ops::Range;

const WIDTH: f64 = 960.0;
const PLOT: Range<f64> = 130.0..940.0;
const ROW: f64 = 20.0;
/// Marks of one name that are closer than this many pixels become one.
const FINEST: f64 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub enum Shade {
    Upload,
    Kernels,
    Download,
}

impl Shade {
    pub const ALL: [Shade; 3] = [Shade::Upload, Shade::Kernels, Shade::Download];

    pub fn name(self) -> &'static str {
        ["upload", "kernels", "download"][self as usize]
    }

    fn colour(self) -> &'static str {
        ["#0072b2", "#e69f00", "#009e73"][self as usize]
    }
}

pub struct Mark {
    pub name: &'static str,
    pub shade: Shade,
    pub seconds: Range<f64>,
}

/// A row of the chart, whose marks are in the order of time.
pub struct Lane {
    pub name: String,
    pub marks: Vec<Mark>,
}

/// Each group of lanes under its heading, over one axis of time.
pub fn draw(groups: &[(&str, Vec<Lane>)]) -> String {
    let marks = groups.iter().flat_map(|(_, lanes)| lanes).flat_map(|lane| &lane.marks);
    let last = marks.map(|mark| mark.seconds.end).fold(1e-6, f64::max);
    let x = |seconds: f64| PLOT.start + seconds / last * (PLOT.end - PLOT.start);

    let (mut rows, mut y) = (legend(), ROW);
    for (heading, lanes) in groups {
        y += ROW;
        rows += &text(8.0, y, r#"font-weight="bold""#, heading);
        for lane in lanes {
            y += ROW;
            rows += &text(20.0, y, "", &lane.name);
            rows.extend(merged(&lane.marks, x).map(|(mark, pixels)| bar(mark, pixels, y)));
        }
    }
    let (axis, height) = (axis(last, y + ROW, x), y + 1.5 * ROW);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="{WIDTH}" height="{height}" fill="white"/>
{axis}{rows}</svg>
"#
    )
}

fn merged(marks: &[Mark], x: impl Fn(f64) -> f64) -> impl Iterator<Item = (&Mark, Range<f64>)> {
    let touch = |a: &Mark, b: &Mark| x(b.seconds.start) - x(a.seconds.end) < FINEST;
    let runs: Vec<_> = marks.chunk_by(|a, b| a.name == b.name && touch(a, b)).collect();
    runs.into_iter()
        .map(move |run| (&run[0], x(run[0].seconds.start)..x(run[run.len() - 1].seconds.end)))
}

fn bar(mark: &Mark, pixels: Range<f64>, baseline: f64) -> String {
    let (x, y, width) = (pixels.start, baseline - 12.0, (pixels.end - pixels.start).max(FINEST));
    let (colour, name) = (mark.shade.colour(), mark.name);
    format!(
        r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="15" fill="{colour}"><title>{name}</title></rect>
"#
    )
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" {style}>{words}</text>\n")
}

fn legend() -> String {
    let entry = |shade: Shade| {
        let x = PLOT.start + 100.0 * shade as usize as f64;
        let swatch = Mark { name: shade.name(), shade, seconds: 0.0..0.0 };
        bar(&swatch, x..x + 15.0, ROW) + &text(x + 20.0, ROW, "", shade.name())
    };
    Shade::ALL.map(entry).concat()
}

/// Up to ten lines at round numbers of milliseconds.
fn axis(last: f64, baseline: f64, x: impl Fn(f64) -> f64) -> String {
    let milliseconds = last * 1e3;
    let exponent = milliseconds.log10().floor() - 1.0;
    let steps = [1.0, 2.0, 5.0, 10.0].map(|step| step * 10f64.powf(exponent));
    let step = steps.into_iter().find(|step| milliseconds / step <= 10.0).unwrap_or(steps[3]);
    let decimals = -step.log10().floor().min(0.0) as usize;
    let tick = |number: u32| {
        let value = f64::from(number) * step;
        let (x, top, bottom) = (x(value / 1e3), 1.5 * ROW, baseline - 12.0);
        format!("<path d=\"M{x:.1} {top}V{bottom}\" stroke=\"#ddd\"/>\n")
            + &text(x, baseline, r#"text-anchor="middle""#, &format!("{value:.decimals$} ms"))
    };
    (0..=(milliseconds / step) as u32).map(tick).collect()
}
