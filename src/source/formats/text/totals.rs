//! The rows that a spreadsheet adds among and below its data, such as `Total,304.5,601.5,6`. They hold numbers, but no point.

use super::lines::fields;
use super::rows::Table;
use crate::util::text::decode;

/// A label stands in one of this many columns at the left.
pub(super) const LABEL_COLUMNS: usize = 2;

/// What spreadsheets and their users call such rows, in lower case.
const WORDS: &str = "total totals subtotal sum average avg mean median min minimum max maximum count stdev std
    summe gesamt gesamtergebnis ergebnis mittelwert anzahl somme moyenne totale somma media suma promedio soma média
    totaal som gemiddelde summa totalt yhteensä razem celkem итого всего сумма 合计 总计 合計 平均";
/// Words that can stand beside one of [`WORDS`], as in `Grand Total` and `Std Dev`.
const COMPANIONS: [&str; 4] = ["grand", "général", "general", "dev"];

/// The words that end the label of a subtotal, as in `North Total`. Unlike `Max`, they hardly end the name of a point.
const ENDINGS: [&[u8]; 8] =
    [b"total", b"totals", b"subtotal", b"totale", b"totaal", b"summe", b"ergebnis", b"gesamtergebnis"];

/// Whether a field ends in one of [`ENDINGS`]. This is asked of every name in a file, so it decodes nothing.
#[inline]
pub(super) fn ends_in_total(field: &[u8]) -> bool {
    let field = field.trim_ascii_end();
    let field = field.strip_suffix(b":").unwrap_or(field);
    if !field.last().is_some_and(|last| b"lse".contains(&last.to_ascii_lowercase())) {
        return false;
    }
    let word = field.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    ENDINGS.iter().any(|ending| word.eq_ignore_ascii_case(ending))
}

fn words(field: &[u8]) -> Vec<String> {
    let lower = decode(field).to_lowercase();
    lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn is_total(word: &str) -> bool {
    WORDS.split_whitespace().any(|known| known == word)
}

fn has_a_word_for_totals(field: &[u8]) -> bool {
    words(field).iter().any(|word| is_total(word))
}

/// Whether the field says that its row sums up others, and says nothing else.
pub(super) fn is_only_a_label(field: &[u8]) -> bool {
    has_a_word_for_totals(field)
        && words(field).iter().all(|word| is_total(word) || COMPANIONS.contains(&word.as_str()))
}

impl Table {
    /// The label of a line that sums up others. `is_in_footer` says that no point follows it.
    ///
    /// In a column of numbers a label is plain to see. In a column of names, a point could be called `Max`.
    pub(super) fn total_label(&self, line: &[u8], is_in_footer: bool) -> Option<String> {
        let mut is_leftmost = true;
        for (field, &is_text) in fields(line, self.dialect).zip(&self.is_text).take(LABEL_COLUMNS) {
            let is_label = match is_text {
                true => is_leftmost && (ends_in_total(field) || is_in_footer && is_only_a_label(field)),
                false => field.iter().any(|&byte| byte >= b'A') && has_a_word_for_totals(field),
            };
            if is_label {
                return Some(decode(field).into_owned());
            }
            is_leftmost = field.is_empty();
        }
        None
    }

    /// Where the closing rows of totals begin in `text`, which is the end of a file.
    pub(super) fn footer_start(&self, text: &[u8]) -> usize {
        let mut start = text.len();
        for line in text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).rev() {
            let bare = line.trim_ascii_end();
            if !self.skips(bare) && self.total_label(bare, true).is_none() {
                break;
            }
            start -= line.len();
        }
        start
    }
}
