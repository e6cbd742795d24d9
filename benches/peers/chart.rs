//! Draws the results as horizontal bars.

use std::fmt::Write;

use crate::Comparison;

const WIDTH: usize = 760;
const LABEL_WIDTH: usize = 210;
const LONGEST_BAR: f64 = 400.0;
const ROW_HEIGHT: usize = 19;

pub fn draw(comparisons: &[Comparison]) -> String {
    let mut body = String::new();
    let mut y = 8;
    for comparison @ Comparison { title, unit, results, .. } in comparisons {
        y += ROW_HEIGHT;
        writeln!(body, r#"<text x="12" y="{y}" font-weight="bold">{title}</text>"#).unwrap();
        let largest = results.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        for (index, (name, value)) in results.iter().enumerate() {
            y += ROW_HEIGHT;
            let length = value / largest * LONGEST_BAR;
            let colour = if name.starts_with("flockinit") { "#1f6feb" } else { "#9aa4af" };
            let (name_x, value_x, top) = (LABEL_WIDTH - 8, LABEL_WIDTH as f64 + length + 6.0, y - 12);
            writeln!(
                body,
                r#"<text x="{name_x}" y="{y}" text-anchor="end">{name}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{length:.0}" height="14" fill="{colour}"/><text x="{value_x:.0}" y="{y}">{value:.0} {unit} ({:.2}×)</text>"#,
                comparison.ratio(index)
            )
            .unwrap();
        }
        y += 10;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>flockinit beside its peers; shorter is better</title>
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"##
    )
}
