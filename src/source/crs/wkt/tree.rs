//! The brackets of WKT, as a tree.
//!
//! Survey software often misplaces a bracket, most of all in compound systems. The grammar says where a projection or a
//! vertical system belongs, so the parser puts it there.

const MAX_DEPTH: usize = 32;

/// Each keyword that is used here, and the others that mean the same.
#[rustfmt::skip]
const SYNONYMS: [(&str, &[&str]); 12] = [
    ("PROJCRS", &["PROJCS", "PROJECTEDCRS"]),
    ("GEODCRS", &["GEOGCS", "GEOGCRS", "GEOGRAPHICCRS", "GEODETICCRS", "BASEGEOGCRS", "BASEGEODCRS"]),
    ("VERTCRS", &["VERT_CS", "VERTCS", "VERTICALCRS", "BASEVERTCRS"]),
    ("ENGCRS", &["LOCAL_CS", "ENGINEERINGCRS"]),
    ("COMPOUNDCRS", &["COMPD_CS"]),
    ("DATUM", &["GEODETICDATUM", "TRF", "VDATUM", "VERT_DATUM", "VERTICALDATUM", "VRF", "ENSEMBLE"]),
    ("ELLIPSOID", &["SPHEROID"]),
    ("PRIMEM", &["PRIMEMERIDIAN"]),
    ("CONVERSION", &["DERIVINGCONVERSION"]),
    ("METHOD", &["PROJECTION"]),
    ("ID", &["AUTHORITY"]),
    ("LENGTHUNIT", &["LINUNIT"]),
];

/// `KEYWORD[values, CHILD[...]]`.
#[derive(Clone, Debug, Default)]
pub(in crate::source::crs) struct Node {
    /// The keyword in upper case. Any of its [`SYNONYMS`] is replaced by the first.
    pub keyword: String,
    pub values: Vec<String>,
    pub children: Vec<Node>,
}

pub(in crate::source::crs) struct Tree {
    /// A nameless node that holds whatever stands at the top. ESRI puts a vertical system there, beside the other.
    pub top: Node,
    /// Whether the text is one system, with every bracket square and in its place. PROJ reads nothing else whole.
    pub is_well_formed: bool,
}

impl Tree {
    /// `None` if the text is nested too deeply to be WKT.
    pub(in crate::source::crs) fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser { open: vec![Node::default()], is_well_formed: true };
        let mut word = String::new();
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            parser.is_well_formed &= letter != '(';
            match letter {
                '"' => {
                    // Two quotes in a row stand for one.
                    while let Some(letter) =
                        letters.next().filter(|&next| next != '"' || letters.next_if_eq(&'"').is_some())
                    {
                        word.push(letter);
                    }
                    parser.current().values.push(std::mem::take(&mut word));
                }
                '[' | '(' if parser.open.len() > MAX_DEPTH => return None,
                '[' | '(' => parser.begin(&std::mem::take(&mut word)),
                ',' | ']' | ')' => {
                    if !word.is_empty() {
                        parser.current().values.push(std::mem::take(&mut word));
                    }
                    if letter != ',' {
                        parser.end();
                    }
                }
                _ if letter.is_whitespace() => {}
                _ => word.push(letter),
            }
        }
        parser.end_down_to(0);
        let top = parser.open.remove(0);
        Some(Self { is_well_formed: parser.is_well_formed && top.children.len() == 1, top })
    }
}

struct Parser {
    /// The nodes whose closing brackets are still to come, the top first.
    open: Vec<Node>,
    is_well_formed: bool,
}

impl Parser {
    fn current(&mut self) -> &mut Node {
        self.open.last_mut().expect("the top is never closed")
    }

    fn begin(&mut self, keyword: &str) {
        let stated = keyword.to_uppercase();
        match stated.as_str() {
            "PROJECTION" => self.return_to_projected(),
            "VERT_CS" | "VERTCS" => {
                let compound = self.open.iter().rposition(|node| node.keyword == "COMPOUNDCRS");
                self.end_down_to(compound.unwrap_or(0));
            }
            "PARAMETER" | "UNIT" | "AXIS" | "EXTENSION" => self.reopen_system(),
            _ => {}
        }
        let synonyms = SYNONYMS.iter().find(|(_, others)| others.contains(&stated.as_str()));
        self.open.push(Node::new(synonyms.map_or(&stated, |&(keyword, _)| keyword)));
    }

    fn end(&mut self) {
        if self.open.len() == 1 {
            self.is_well_formed = false;
        } else if let Some(node) = self.open.pop() {
            self.current().children.push(node);
        }
    }

    /// Supplies the closing brackets of all that is open within the node at this depth.
    fn end_down_to(&mut self, depth: usize) {
        while self.open.len() > depth + 1 {
            self.is_well_formed = false;
            self.end();
        }
    }

    fn return_to_projected(&mut self) {
        if self.open.last().is_some_and(|node| node.keyword == "CONVERSION") {
            return;
        }
        match self.open.iter().rposition(|node| node.keyword == "PROJCRS") {
            Some(depth) => self.end_down_to(depth),
            None => self.reopen_system(),
        }
    }

    /// Undoes a closing bracket that ended a system before all of its parts were stated.
    fn reopen_system(&mut self) {
        let parent = self.current();
        let holds_only_systems = ["", "COMPOUNDCRS"].contains(&parent.keyword.as_str());
        if holds_only_systems && let Some(system) = parent.children.pop_if(|last| last.keyword.ends_with("CRS")) {
            self.is_well_formed = false;
            self.open.push(system);
        }
    }
}

impl Node {
    pub(in crate::source::crs) fn new(keyword: &str) -> Self {
        Self { keyword: keyword.into(), ..Self::default() }
    }

    pub(in crate::source::crs) fn all<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.keyword == keyword)
    }

    pub(in crate::source::crs) fn child(&self, keyword: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.keyword == keyword)
    }

    /// The first node at any depth that passes the test.
    pub(in crate::source::crs) fn search(&self, test: &dyn Fn(&Self) -> bool) -> Option<&Self> {
        if test(self) { Some(self) } else { self.children.iter().find_map(|child| child.search(test)) }
    }

    pub(in crate::source::crs) fn name(&self) -> Option<String> {
        self.values.first().map(|name| name.replace(char::is_control, " "))
    }

    pub(in crate::source::crs) fn number(&self, at: usize) -> Option<f64> {
        self.values.get(at)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The node's own EPSG code. A code further in belongs to a datum or a unit.
    pub(in crate::source::crs) fn code(&self) -> Option<u32> {
        self.all("ID").find_map(|id| match id.values.as_slice() {
            [authority, code, ..] if authority.eq_ignore_ascii_case("EPSG") => code.parse().ok(),
            _ => None,
        })
    }
}

/// The text less its spacing, and less the nodes that tell where and why a system is used.
pub(in crate::source::crs) fn without_prose(text: &str) -> String {
    const PROSE: [&str; 6] = ["USAGE", "SCOPE", "AREA", "BBOX", "REMARK", "ANCHOR"];
    let mut kept = String::new();
    let mut quoted = false;
    // For each open bracket, the length that `kept` goes back to if its node is prose.
    let mut open: Vec<Option<usize>> = Vec::new();
    for letter in text.chars() {
        quoted ^= letter == '"';
        match letter {
            _ if quoted => kept.push(letter),
            '[' | '(' => {
                let comma = kept.trim_end_matches(char::is_alphabetic).strip_suffix(',').map(str::len);
                open.push(comma.filter(|&comma| PROSE.contains(&kept[comma + 1..].to_uppercase().as_str())));
                kept.push(letter);
            }
            ']' | ')' => match open.pop().flatten() {
                Some(length) => kept.truncate(length),
                None => kept.push(letter),
            },
            _ if letter.is_whitespace() => {}
            _ => kept.push(letter),
        }
    }
    kept
}
