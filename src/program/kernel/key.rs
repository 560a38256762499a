//! Floats as unsigned integers in the same order, so that one integer `max` serves for both extremes.
//!
//! A minimum's key is complemented. NaN has the key 1, which loses to every number but still marks the cell as used.
//! Both 0 and 1 turn back into NaN. kernels/fold/planes.cuh has the same keys.

macro_rules! keys {
    ($key:ident, $unkey:ident, $float:ty, $bits:ty, $signed:ty) => {
        #[inline(always)]
        pub(crate) fn $key(value: $float, least: bool) -> $bits {
            let bits = value.to_bits();
            let ordered = bits ^ ((bits as $signed >> (<$bits>::BITS - 1)) as $bits | <$signed>::MIN as $bits);
            let key = if least { !ordered } else { ordered };
            if value.is_nan() { 1 } else { key }
        }

        #[inline(always)]
        pub(crate) fn $unkey(key: $bits, least: bool) -> $float {
            let ordered = if least { !key } else { key };
            let bits = ordered ^ ((!ordered as $signed >> (<$bits>::BITS - 1)) as $bits | <$signed>::MIN as $bits);
            if key <= 1 { <$float>::NAN } else { <$float>::from_bits(bits) }
        }
    };
}
keys!(key32, unkey32, f32, u32, i32);
keys!(key64, unkey64, f64, u64, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_the_order_and_every_bit() {
        let ascending = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 5e-324, 2.0, f64::INFINITY];
        assert!(ascending.windows(2).all(|pair| key64(pair[0], false) < key64(pair[1], false)));
        assert!(ascending.windows(2).all(|pair| key64(pair[0], true) > key64(pair[1], true)));
        for (value, least) in ascending.into_iter().flat_map(|value| [(value, false), (value, true)]) {
            assert_eq!(unkey64(key64(value, least), least).to_bits(), value.to_bits());
            assert_eq!(unkey32(key32(value as f32, least), least).to_bits(), (value as f32).to_bits());
            assert!(key64(value, least) > key64(f64::NAN, least));
        }
    }
}
