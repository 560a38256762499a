//! The rows that a spreadsheet adds below its data, such as `Total,304.5,601.5,6`. They hold numbers, but no point.

use super::lines::fields;
use super::rows::Table;
use crate::text::decode;

/// A label stands in one of this many columns at the left.
pub(super) const LABEL_COLUMNS: usize = 2;

/// What spreadsheets and their users call such rows, in lower case.
const WORDS: &str = "total totals subtotal sum average avg mean median min minimum max maximum count stdev std
    summe gesamt gesamtergebnis ergebnis mittelwert anzahl somme moyenne totale somma media suma promedio soma média
    totaal som gemiddelde summa totalt yhteensä razem celkem итого всего сумма 合计 总计 合計 平均";

impl Table {
    /// The label of a line that sums up others. `is_in_footer` says that no point follows it.
    ///
    /// In a column of numbers a label is plain to see. In a column of names, a point could be called `Max` or `Total`.
    pub(super) fn total_label(&self, line: &[u8], is_in_footer: bool) -> Option<String> {
        let mut leftmost = fields(line, self.dialect).zip(&self.is_text).take(LABEL_COLUMNS);
        leftmost.find_map(|(field, &is_text)| {
            let may_be_label = field.iter().any(|&byte| byte >= b'A') && (!is_text || is_in_footer);
            let label = may_be_label.then(|| decode(field))?;
            let lower = label.to_lowercase();
            let mut words = lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
            let is_total = |word: &str| WORDS.split_whitespace().any(|known| known == word);
            let sums_up =
                if is_text { words.all(|word| is_total(word) || word == "grand") } else { words.any(is_total) };
            (sums_up && lower.contains(char::is_alphanumeric)).then(|| label.into_owned())
        })
    }

    /// Where the totals begin that end this text, which is the end of a file.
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
