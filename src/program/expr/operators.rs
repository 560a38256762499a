//! Every operator and function, each with its Rust and its C++ side by side.

use super::BLOCK;
use crate::util::host::vectorised;

/// An operator or function of one to three `f64`.
#[derive(Debug)]
pub(crate) struct Operator {
    pub name: &'static str,
    pub arity: usize,
    /// C++ in which `$a`, `$b` and `$c` stand for the operands, each once. kernels/common/prelude.cuh has what is in `gf::`.
    pub(super) code: &'static str,
    /// Replaces the first operands with the results. The second slice has [`BLOCK`] values for each other operand.
    pub(super) run: fn(&mut [f64], &[f64]),
}

impl PartialEq for Operator {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.arity) == (other.name, other.arity)
    }
}

impl Operator {
    /// Looks up an operator that the caller knows to exist. Panics if it does not.
    pub(crate) fn symbol(name: &str, arity: usize) -> &'static Self {
        OPERATORS.iter().find(|operator| (operator.name, operator.arity) == (name, arity)).expect("a listed operator")
    }

    pub(crate) fn function(name: &str) -> Option<&'static Self> {
        OPERATORS.iter().find(|operator| operator.name.eq_ignore_ascii_case(name))
    }

    /// Whether its result is the same to the bit on every device. The others call each device's own library.
    pub(crate) fn is_exact(&self) -> bool {
        const EXACT_CALLS: [&str; 7] = ["double(", "fabs(", "floor(", "ceil(", "trunc(", "rint(", "sqrt("];
        self.code.starts_with('(')
            || self.code.starts_with("gf::")
            || EXACT_CALLS.iter().any(|call| self.code.starts_with(call))
    }

    pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
        OPERATORS.iter().map(|operator| operator.name).filter(|name| name.starts_with(char::is_alphabetic))
    }
}

/// Whether a value counts as true.
#[inline(always)]
pub(crate) fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

#[inline(always)]
fn flag(condition: bool) -> f64 {
    if condition { 1.0 } else { 0.0 }
}

/// The remainder with the sign of the divisor, as in NumPy.
fn modulo(a: f64, b: f64) -> f64 {
    let remainder = a % b;
    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) { remainder + b } else { remainder }
}

/// A pseudo-random number from 0 up to 1, which depends only on `value` and `seed`.
#[inline(always)]
fn random(value: f64, seed: f64) -> f64 {
    let mix = |bits: u64| {
        let bits = (bits ^ bits >> 32).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 29).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 32
    };
    if value.is_nan() || seed.is_nan() {
        f64::NAN
    } else {
        (mix(value.to_bits() ^ mix(!seed.to_bits())) >> 11) as i64 as f64 / (1u64 << 53) as f64
    }
}

vectorised! {
    fn choose(conditions: &mut [f64], choices: &[f64]) {
        let (if_true, if_false) = choices.split_at(BLOCK);
        for (condition, (&a, &b)) in conditions.iter_mut().zip(if_true.iter().zip(if_false)) {
            *condition = if is_true(*condition) { a } else { b };
        }
    }
}

macro_rules! operator {
    ($name:literal, $code:literal, |$a:ident| $body:expr) => {{
        vectorised! {
            fn run(values: &mut [f64], _none: &[f64]) {
                for value in values {
                    let $a = *value;
                    *value = $body;
                }
            }
        }
        Operator { name: $name, arity: 1, code: $code, run }
    }};
    ($name:literal, $code:literal, |$a:ident, $b:ident| $body:expr) => {{
        vectorised! {
            fn run(values: &mut [f64], others: &[f64]) {
                for (value, &$b) in values.iter_mut().zip(others) {
                    let $a = *value;
                    *value = $body;
                }
            }
        }
        Operator { name: $name, arity: 2, code: $code, run }
    }};
}

static OPERATORS: &[Operator] = &[
    operator!("+", "($a + $b)", |a, b| a + b),
    operator!("-", "($a - $b)", |a, b| a - b),
    operator!("*", "($a * $b)", |a, b| a * b),
    operator!("/", "($a / $b)", |a, b| a / b),
    operator!("%", "gf::modulo($a, $b)", |a, b| modulo(a, b)),
    operator!("-", "(-$a)", |a| -a),
    operator!("<", "double($a < $b)", |a, b| flag(a < b)),
    operator!("<=", "double($a <= $b)", |a, b| flag(a <= b)),
    operator!(">", "double($a > $b)", |a, b| flag(a > b)),
    operator!(">=", "double($a >= $b)", |a, b| flag(a >= b)),
    operator!("==", "double($a == $b)", |a, b| flag(a == b)),
    operator!("!=", "double($a != $b)", |a, b| flag(a != b)),
    operator!("&&", "double(gf::is_true($a) && gf::is_true($b))", |a, b| flag(is_true(a) & is_true(b))),
    operator!("||", "double(gf::is_true($a) || gf::is_true($b))", |a, b| flag(is_true(a) | is_true(b))),
    operator!("!", "double(!gf::is_true($a))", |a| flag(!is_true(a))),
    Operator { name: "if", arity: 3, code: "(gf::is_true($a) ? $b : $c)", run: choose },
    operator!("isnan", "double(gf::is_nan($a))", |a| flag(a.is_nan())),
    operator!("isfinite", "double(gf::is_finite($a))", |a| flag(a.is_finite())),
    operator!("abs", "fabs($a)", |a| a.abs()),
    operator!("floor", "floor($a)", |a| a.floor()),
    operator!("ceil", "ceil($a)", |a| a.ceil()),
    operator!("trunc", "trunc($a)", |a| a.trunc()),
    operator!("round", "rint($a)", |a| a.round_ties_even()),
    // Spelt out because the libraries' own differ on which of 0 and -0 they return.
    operator!("fmin", "gf::lesser($a, $b)", |a, b| if b < a || a.is_nan() { b } else { a }),
    operator!("fmax", "gf::greater($a, $b)", |a, b| if b > a || a.is_nan() { b } else { a }),
    operator!("fillnan", "gf::fill_nan($a, $b)", |a, b| if a.is_nan() { b } else { a }),
    operator!("random", "gf::random($a, $b)", |a, b| random(a, b)),
    operator!("sqrt", "sqrt($a)", |a| a.sqrt()),
    operator!("cbrt", "cbrt($a)", |a| a.cbrt()),
    operator!("pow", "pow($a, $b)", |a, b| a.powf(b)),
    operator!("hypot", "hypot($a, $b)", |a, b| a.hypot(b)),
    operator!("exp", "exp($a)", |a| a.exp()),
    operator!("log", "log($a)", |a| a.ln()),
    operator!("log2", "log2($a)", |a| a.log2()),
    operator!("log10", "log10($a)", |a| a.log10()),
    operator!("sin", "sin($a)", |a| a.sin()),
    operator!("cos", "cos($a)", |a| a.cos()),
    operator!("tan", "tan($a)", |a| a.tan()),
    operator!("asin", "asin($a)", |a| a.asin()),
    operator!("acos", "acos($a)", |a| a.acos()),
    operator!("atan", "atan($a)", |a| a.atan()),
    operator!("atan2", "atan2($a, $b)", |a, b| a.atan2(b)),
    operator!("sinh", "sinh($a)", |a| a.sinh()),
    operator!("cosh", "cosh($a)", |a| a.cosh()),
    operator!("tanh", "tanh($a)", |a| a.tanh()),
    operator!("radians", "($a * 0.017453292519943295)", |a| a * 0.017453292519943295),
    operator!("degrees", "($a * 57.29577951308232)", |a| a * 57.29577951308232),
];
