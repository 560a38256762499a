//! Evaluates a term a column at a time, over blocks that stay in the first-level cache.

use super::term::Term;

/// The most rows in one evaluation.
pub(crate) const BLOCK: usize = 512;

/// Where the values of a term's leaves come from.
pub(crate) trait Leaves<L> {
    /// Writes the leaf's value for each row of the block.
    fn write(&self, leaf: &L, out: &mut [f64]);
}

/// Working space for evaluating, which grows to the depth of the deepest term and is then reused.
#[derive(Default)]
pub(crate) struct Evaluator {
    spare: Vec<Vec<f64>>,
}

impl Evaluator {
    /// Writes the term's value for each row. There are at most [`BLOCK`].
    pub(crate) fn run<L>(&mut self, term: &Term<L>, leaves: &impl Leaves<L>, out: &mut [f64]) {
        match term {
            Term::Number(number) => out.fill(*number),
            Term::Leaf(leaf) => leaves.write(leaf, out),
            Term::Apply(operator, operands) => {
                self.run(&operands[0], leaves, out);
                if operands.len() == 1 {
                    return (operator.run)(out, &[]);
                }
                let mut others = self.spare.pop().unwrap_or_else(|| vec![0.0; 2 * BLOCK]);
                for (operand, values) in operands[1..].iter().zip(others.chunks_mut(BLOCK)) {
                    self.run(operand, leaves, &mut values[..out.len()]);
                }
                (operator.run)(out, &others);
                self.spare.push(others);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::expr::parse_expression;

    impl Leaves<f64> for () {
        fn write(&self, leaf: &f64, out: &mut [f64]) {
            out.fill(*leaf);
        }
    }

    /// Every name is NaN.
    fn value(text: &str) -> f64 {
        let term = parse_expression(text).unwrap().bind(&mut |_, _| Ok(Term::Leaf(f64::NAN))).unwrap();
        let mut out = [0.0];
        Evaluator::default().run(&term, &(), &mut out);
        out[0]
    }

    #[test]
    fn arithmetic_follows_the_contract() {
        #[rustfmt::skip]
        let cases = [
            ("1 + 2 * 3 - 4", 3.0), ("8 / 4 / 2", 1.0), ("7 / 2", 3.5), ("-7 % 3", 2.0), ("2 - -3", 5.0), (".5e1", 5.0),
            ("not 1 == 2", 1.0), ("!0 + 1", 2.0), ("1 or 0 and 0", 1.0), ("1 && !(2 > 3) || 0", 1.0), ("3 > 2 > 1", 1.0),
            ("9 in (2, 9)", 1.0), ("9 NOT IN (2, 9)", 0.0), ("round(2.5)", 2.0), ("fmax(n, 4)", 4.0), ("pow(2, 10)", 1024.0),
            ("n == n", 0.0), ("n < 1", 0.0), ("n >= 1", 0.0), ("n != n", 1.0), ("n or 0", 0.0), ("isnan(n)", 1.0),
            ("if(2, 3, n)", 3.0), ("if(0, n, 4)", 4.0), ("if(n, 3, 4)", 4.0), ("if(1, if(0, 1, 2), if(1, 3, 4))", 2.0),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text), expected, "{text}");
        }
    }

    #[test]
    fn the_longest_chain_fits_a_threads_stack() {
        assert_eq!(value(&format!("{}1", "1+".repeat(1000))), 1001.0);
    }
}
