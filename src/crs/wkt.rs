//! Just enough of WKT 1 and 2 to name a system, and to find its codes and unit.

use super::{Identity, Unit};

const MAX_DEPTH: usize = 32;
const PROJECTED: [&str; 3] = ["PROJCS", "PROJCRS", "PROJECTEDCRS"];
const GEOGRAPHIC: [&str; 4] = ["GEOGCS", "GEOGCRS", "GEODCRS", "GEOGRAPHICCRS"];
const LOCAL: [&str; 3] = ["LOCAL_CS", "ENGCRS", "GEOCCS"];
const VERTICAL: [&str; 3] = ["VERT_CS", "VERTCS", "VERTCRS"];

/// `KEYWORD[values, CHILD[...]]`.
#[derive(Default)]
struct Node {
    keyword: String,
    values: Vec<String>,
    children: Vec<Node>,
}

pub(super) fn identity(text: &str) -> Option<Identity> {
    let root = parse(text)?;
    let geographic = root.find(&PROJECTED).is_none() && root.find(&GEOGRAPHIC).is_some();
    let system = root.find(&PROJECTED).or_else(|| root.find(&GEOGRAPHIC)).or_else(|| root.find(&LOCAL))?;
    let conversion = system.child(&["CONVERSION"]).unwrap_or(system);
    let stated = conversion.children.iter().filter(|child| child.keyword == "PARAMETER");
    let mut parameters: Vec<f64> = stated.filter_map(Node::number).collect();
    parameters.sort_by(f64::total_cmp);
    let heights = root.find(&VERTICAL);
    Some(Identity {
        name: system.values.first().map(|name| name.replace(char::is_control, " ")),
        code: system.code(),
        vertical_code: heights.and_then(Node::code),
        unit: if geographic { Some(Unit::Degree) } else { system.linear_unit() },
        vertical_unit: heights.and_then(Node::linear_unit),
        projection: None,
        parameters,
    })
}

/// The code, the datum's code and the unit of a vertical system in WKT 1.
pub(super) fn vertical(text: &str) -> Option<(u32, Option<u16>, Option<Unit>)> {
    let system = parse(text)?.children.pop()?;
    let datum = system.child(&["VERT_DATUM"]).and_then(|datum| datum.code()?.try_into().ok());
    Some((system.code()?, datum, system.linear_unit()))
}

/// The text less its spacing, and less every node with one of these keywords.
pub(super) fn without(text: &str, keywords: &[&str]) -> String {
    // For each open bracket, where its node begins in `kept` if that is to go.
    let (mut kept, mut open, mut quoted) = (String::new(), Vec::new(), false);
    for c in text.chars() {
        quoted ^= c == '"';
        match c {
            _ if quoted => kept.push(c),
            '[' | '(' => {
                let before = kept.trim_end_matches(char::is_alphabetic).strip_suffix(',').map(str::len);
                open.push(before.filter(|&comma| keywords.contains(&kept[comma + 1..].to_uppercase().as_str())));
                kept.push(c);
            }
            ']' | ')' => match open.pop().flatten() {
                Some(start) => kept.truncate(start),
                None => kept.push(c),
            },
            _ => kept.extend(Some(c).filter(|c| !c.is_whitespace())),
        }
    }
    kept
}

/// A nameless node that holds whatever stands at the top. Unclosed brackets are closed at the end.
fn parse(text: &str) -> Option<Node> {
    let mut open = vec![Node::default()];
    let close = |open: &mut Vec<Node>| {
        let node = open.pop()?;
        open.last_mut().map(|parent| parent.children.push(node))
    };
    let (mut word, mut quoted) = (String::new(), false);
    for c in text.chars() {
        match c {
            '"' => quoted = !quoted,
            _ if quoted => word.push(c),
            '[' | '(' if open.len() > MAX_DEPTH => return None,
            '[' | '(' => open.push(Node { keyword: std::mem::take(&mut word).to_uppercase(), ..Node::default() }),
            ',' | ']' | ')' => {
                if !word.is_empty() {
                    open.last_mut()?.values.push(std::mem::take(&mut word));
                }
                if c != ',' && open.len() > 1 {
                    close(&mut open);
                }
            }
            _ if c.is_whitespace() => {}
            _ => word.push(c),
        }
    }
    while open.len() > 1 {
        close(&mut open);
    }
    open.pop()
}

impl Node {
    fn child(&self, keywords: &[&str]) -> Option<&Self> {
        self.children.iter().find(|child| keywords.contains(&child.keyword.as_str()))
    }

    /// Like `child`, but also within systems that only wrap others.
    fn find(&self, keywords: &[&str]) -> Option<&Self> {
        let wrapper = || self.child(&["COMPD_CS", "COMPOUNDCRS", "BOUNDCRS", "SOURCECRS"]);
        self.child(keywords).or_else(|| wrapper()?.find(keywords))
    }

    /// The node's own code. One further in belongs to a datum or a unit.
    fn code(&self) -> Option<u32> {
        let [authority, code, ..] = self.child(&["AUTHORITY", "ID"])?.values.as_slice() else { return None };
        code.parse().ok().filter(|_| authority.eq_ignore_ascii_case("EPSG"))
    }

    fn number(&self) -> Option<f64> {
        self.values.get(1)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    fn linear_unit(&self) -> Option<Unit> {
        const UNIT: [&str; 2] = ["UNIT", "LENGTHUNIT"];
        let metres = self.child(&UNIT).or_else(|| self.child(&["AXIS"])?.child(&UNIT))?.number()?;
        let units = [(1.0, Unit::Metre), (0.3048, Unit::Foot), (1200.0 / 3937.0, Unit::SurveyFoot)];
        units.into_iter().find(|(size, _)| (size - metres).abs() < 1e-7).map(|(_, unit)| unit)
    }
}
