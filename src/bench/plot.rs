//! Rate against segment size, as SVG or PNG. Both are drawn from one list of lines, dots and labels.

use std::convert::Infallible;
use std::io::{self, Write};

use embedded_graphics::mono_font::{MonoTextStyle, iso_8859_1::FONT_7X14};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle};
use embedded_graphics::text::{Alignment, Text};

use super::{BenchReport, BenchSetting};
use crate::util::human;

const SIZE: [u32; 2] = [760, 440];
/// The edges of the plotting area: left, top, right and bottom.
const AREA: [i32; 4] = [100, 50, 730, 380];

type Colour = [u8; 3];
const INK: Colour = [40, 40, 40];
const FAINT: Colour = [225, 225, 225];
const GREY: Colour = [120, 120, 120];
const SERIES: [Colour; 5] = [[0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167], [230, 159, 0]];

enum Mark {
    Line(Point, Point, u32),
    Dot(Point, u32),
    Label(Point, Alignment, String),
}

pub(super) struct Plot(Vec<(Mark, Colour)>);

pub(super) fn of(report: &BenchReport) -> Plot {
    let [left, top, right, bottom] = AREA;
    let settings = &report.settings;
    let mut marks = Vec::new();
    let [least, most] = [&settings[0], &settings[settings.len() - 1]].map(|setting| (setting.segment as f64).log2());
    let highest =
        settings.iter().map(|setting| setting.rate * (1.0 + setting.spread)).fold(report.limit, f64::max) * 1.1;
    let x = |segment: usize| {
        left + (f64::from(right - left) * ((segment as f64).log2() - least + 0.5) / (most - least + 1.0)) as i32
    };
    let y = |rate: f64| bottom - (f64::from(bottom - top) * rate / highest) as i32;
    let level = |rate| Mark::Line(Point::new(left, y(rate)), Point::new(right, y(rate)), 1);

    let power = 10f64.powf((highest / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|step| highest / step <= 6.0)
        .unwrap_or(power);
    for rate in (0..7).map(|at| f64::from(at) * step).filter(|&rate| rate <= highest) {
        marks.extend([
            (level(rate), FAINT),
            (Mark::Label(Point::new(left - 8, y(rate) + 4), Alignment::Right, human::rate(rate)), INK),
        ]);
    }
    let mut labelled = i32::MIN;
    for setting in settings {
        if x(setting.segment) > labelled.saturating_add(72) {
            labelled = x(setting.segment);
            marks.push((
                Mark::Label(Point::new(labelled, bottom + 20), Alignment::Center, human::count(setting.segment as u64)),
                INK,
            ));
        }
    }
    let mut levels: Vec<_> = report
        .baselines
        .iter()
        .map(|baseline| (baseline.name, baseline.rate))
        .chain([("the limit", report.limit)])
        .collect();
    levels.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut last = i32::MIN;
    for (name, rate) in levels {
        // A label that would cover the one above goes under its line.
        last = if y(rate) - 5 < last.saturating_add(14) { y(rate) + 14 } else { y(rate) - 5 };
        marks
            .extend([(level(rate), GREY), (Mark::Label(Point::new(right, last), Alignment::Right, name.into()), GREY)]);
    }

    let kind = |setting: &BenchSetting| (setting.choices.buffers, setting.choices.threads);
    let mut kinds: Vec<_> = settings.iter().map(kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    for ((series, &colour), row) in kinds.iter().zip(SERIES.iter().cycle()).zip(1..) {
        let own: Vec<_> = settings.iter().filter(|setting| kind(setting) == *series).collect();
        let at = |setting: &BenchSetting, share: f64| {
            Point::new(x(setting.segment), y(setting.rate * (1.0 + share * setting.spread)))
        };
        marks.extend(own.windows(2).map(|pair| (Mark::Line(at(pair[0], 0.0), at(pair[1], 0.0), 2), colour)));
        marks.extend(
            own.iter()
                .flat_map(|setting| {
                    [Mark::Line(at(setting, -1.0), at(setting, 1.0), 1), Mark::Dot(at(setting, 0.0), 4)]
                })
                .map(|mark| (mark, colour)),
        );
        let name = [(series.0, "buffers"), (series.1, "threads")]
            .map(|(count, what)| count.map(|count| format!("{count} {what} ")).unwrap_or_default());
        marks.push((Mark::Label(Point::new(left + 10, top + 14 * row), Alignment::Left, name.concat()), colour));
    }
    let best = &settings[report.recommended];
    marks.push((
        Mark::Label(Point::new(x(best.segment), y(best.rate) + 24), Alignment::Center, "recommended".into()),
        INK,
    ));
    let title = format!("{}, {} host threads", report.machine.model, report.machine.threads);
    marks.push((Mark::Label(Point::new(left, top - 20), Alignment::Left, title), INK));
    marks.push((
        Mark::Label(Point::new(left.midpoint(right), bottom + 44), Alignment::Center, "points per segment".into()),
        INK,
    ));
    Plot(marks)
}

impl Plot {
    pub(super) fn write_svg(&self, out: &mut impl Write) -> io::Result<()> {
        let [width, height] = SIZE;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13">"#
        )?;
        writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        for (mark, [red, green, blue]) in &self.0 {
            let colour = format!("#{red:02x}{green:02x}{blue:02x}");
            match mark {
                Mark::Line(a, b, width) => writeln!(
                    out,
                    r#"<path d="M{} {}L{} {}" stroke="{colour}" stroke-width="{width}"/>"#,
                    a.x, a.y, b.x, b.y
                ),
                Mark::Dot(at, radius) => {
                    writeln!(out, r#"<circle cx="{}" cy="{}" r="{radius}" fill="{colour}"/>"#, at.x, at.y)
                }
                Mark::Label(at, alignment, text) => {
                    let anchor = [(Alignment::Left, "start"), (Alignment::Right, "end")]
                        .into_iter()
                        .find(|(other, _)| other == alignment)
                        .map_or("middle", |(_, anchor)| anchor);
                    writeln!(
                        out,
                        r#"<text x="{}" y="{}" text-anchor="{anchor}" fill="{colour}">{}</text>"#,
                        at.x,
                        at.y,
                        crate::util::text::escape_xml(text)
                    )
                }
            }?;
        }
        writeln!(out, "</svg>")
    }

    pub(super) fn write_png(&self, out: &mut impl Write) -> io::Result<()> {
        let mut canvas = Canvas(vec![[u8::MAX; 3]; (SIZE[0] * SIZE[1]) as usize]);
        for &(ref mark, [red, green, blue]) in &self.0 {
            let colour = Rgb888::new(red, green, blue);
            let Ok(()) = match mark {
                Mark::Line(a, b, width) => {
                    Line::new(*a, *b).into_styled(PrimitiveStyle::with_stroke(colour, *width)).draw(&mut canvas)
                }
                Mark::Dot(at, radius) => Circle::with_center(*at, 2 * radius)
                    .into_styled(PrimitiveStyle::with_fill(colour))
                    .draw(&mut canvas),
                Mark::Label(at, alignment, text) => {
                    Text::with_alignment(text, *at, MonoTextStyle::new(&FONT_7X14, colour), *alignment)
                        .draw(&mut canvas)
                        .map(drop)
                }
            };
        }
        let mut encoder = png::Encoder::new(out, SIZE[0], SIZE[1]);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(canvas.0.as_flattened())?;
        Ok(writer.finish()?)
    }
}

struct Canvas(Vec<Colour>);

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        SIZE.into()
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(at, colour) in pixels.into_iter().filter(|Pixel(at, _)| area.contains(*at)) {
            self.0[at.y as usize * SIZE[0] as usize + at.x as usize] = [colour.r(), colour.g(), colour.b()];
        }
        Ok(())
    }
}
