//! Checks that several inputs are in one coordinate reference system, and finds that system.

use super::Crs;
use super::compare::Difference;
use crate::util::error::{Error, Result};

/// Takes in inputs one at a time, and fails at the first that is in another system.
#[derive(Clone, Default)]
pub(crate) struct CommonCrs {
    /// Each distinct description, with the first input that had it. A description that says nothing of heights agrees
    /// with two that contradict each other, so a new description is compared with all of these.
    stated: Vec<(String, Crs)>,
    /// The first input that stated no system.
    silent: Option<String>,
}

impl CommonCrs {
    /// `name` is how errors and notes refer to the input.
    pub(crate) fn admit(&mut self, name: impl ToString, crs: Option<&Crs>) -> Result<()> {
        if crs.is_none_or(Crs::is_partial) {
            self.silent.get_or_insert_with(|| name.to_string());
        }
        let Some(crs) = crs else { return Ok(()) };
        if self.stated.iter().any(|(_, earlier)| earlier == crs) {
            return Ok(());
        }
        for (earlier_name, earlier) in &self.stated {
            // A system that the user named settles what a file's description leaves open. A partial description has
            // nothing to prove.
            let is_settled = earlier.is_given() != crs.is_given() || earlier.is_partial() || crs.is_partial();
            match earlier.difference(crs) {
                None => {}
                Some(Difference::Undecided) if is_settled => {}
                Some(difference) => {
                    return Err(refusal(difference)
                        .because(format!("{earlier_name} is in {}", earlier.in_full()))
                        .because(format!("{} is in {}", name.to_string(), crs.in_full())));
                }
            }
        }
        self.stated.push((name.to_string(), crs.clone()));
        Ok(())
    }

    /// The earliest of the descriptions that say the most.
    pub(crate) fn crs(&self) -> Option<&Crs> {
        self.stated.iter().rev().map(|(_, crs)| crs).filter(|crs| !crs.is_partial()).max_by_key(|crs| crs.detail())
    }

    /// What was assumed of the inputs that said less. `inputs` is what to call them.
    pub(crate) fn notes(&self, inputs: &str) -> Vec<String> {
        let Some(crs) = self.crs() else { return Vec::new() };
        let mut notes = Vec::new();
        if let Some(name) = &self.silent {
            notes.push(format!("{inputs} that state no CRS, such as {name}, were taken to be in {crs}"));
        }
        let lacks_heights = self.stated.iter().find(|(_, other)| !other.has_vertical_datum() && !other.is_partial());
        if let Some((name, _)) = lacks_heights
            && crs.has_vertical_datum()
        {
            notes.push(format!(
                "{inputs} that state no vertical datum, such as {name}, were taken to be in {}",
                crs.in_full()
            ));
        }
        notes
    }
}

fn refusal(difference: Difference) -> Error {
    let part = match difference {
        Difference::Datum => "datum",
        Difference::Projection => "projection",
        Difference::Unit => "unit",
        Difference::VerticalDatum => "vertical datum",
        Difference::VerticalUnit => "unit of height",
        Difference::Undecided => {
            return Error::input("cannot tell whether the inputs are in one coordinate reference system")
                .because("their descriptions differ, and say too little to be compared")
                .help("if they are in one system, name it with --crs");
        }
    };
    Error::input("the inputs are in different coordinate reference systems")
        .because(format!("they differ in their {part}"))
        .help("reproject one of them; or, if they really are in one system, name it with --crs")
}
