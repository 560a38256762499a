//! Makes a Huffman code from the counts of its symbols.

use super::bits::Code;

/// A code for each symbol, of at most `limit` bits. A symbol that was never counted gets no bits.
pub(super) fn codes<const SYMBOLS: usize>(counts: &[u32; SYMBOLS], limit: usize) -> [Code; SYMBOLS] {
    let mut used: Vec<usize> = (0..SYMBOLS).filter(|&symbol| counts[symbol] > 0).collect();
    // Decoders want a complete code, which takes two symbols.
    let spare = (0..SYMBOLS).filter(|&symbol| counts[symbol] == 0);
    used.extend(spare.take(2usize.saturating_sub(used.len())));
    used.sort_unstable_by_key(|&symbol| u64::from(counts[symbol]) << 16 | symbol as u64);

    let weights: Vec<u32> = used.iter().map(|&symbol| counts[symbol]).collect();
    let per_length = codes_per_length(&weights, limit);
    let longest_first = (1..=limit).rev().flat_map(|length| std::iter::repeat_n(length, per_length[length]));
    let mut lengths = [0; SYMBOLS];
    for (symbol, length) in used.into_iter().zip(longest_first) {
        lengths[symbol] = length;
    }

    // Codes of one length are consecutive numbers, in the order of their symbols (RFC 1951, section 3.2.2).
    let mut next = vec![0u64; limit + 1];
    for length in 2..=limit {
        next[length] = (next[length - 1] + per_length[length - 1] as u64) << 1;
    }
    lengths.map(|length| {
        if length == 0 {
            return (0, 0);
        }
        let code = next[length];
        next[length] += 1;
        // A Huffman code is packed from its highest bit.
        (code.reverse_bits() >> (64 - length), length as u32)
    })
}

/// How many codes have each length, for weights in rising order.
fn codes_per_length(weights: &[u32], limit: usize) -> Vec<usize> {
    let mut per_length = vec![0; weights.len().max(limit + 1)];
    for depth in leaf_depths(weights) {
        per_length[depth] += 1;
    }
    // Two sibling leaves that are too deep are moved, and the code stays complete.
    // One takes their parent's place, and the other pairs up with a shallower leaf.
    for length in (limit + 1..per_length.len()).rev() {
        while per_length[length] > 0 {
            let shallower = (1..length - 1).rfind(|&other| per_length[other] > 0).expect("the limit has room for all");
            per_length[length] -= 2;
            per_length[length - 1] += 1;
            per_length[shallower] -= 1;
            per_length[shallower + 1] += 2;
        }
    }
    per_length
}

/// Builds Huffman's tree. Parents are made in rising order of weight, so the lightest node is at the head of one of two
/// queues.
fn leaf_depths(leaves: &[u32]) -> Vec<usize> {
    let nodes = 2 * leaves.len() - 1;
    let mut weights = leaves.to_vec();
    let mut parents = vec![0; nodes];
    let mut next_leaf = 0;
    let mut next_branch = leaves.len();
    for parent in leaves.len()..nodes {
        let mut weight = 0;
        for _ in 0..2 {
            let no_branch_is_lighter = |leaf| weights.get(next_branch).is_none_or(|branch| leaf <= branch);
            let take_leaf = leaves.get(next_leaf).is_some_and(no_branch_is_lighter);
            let child = if take_leaf { &mut next_leaf } else { &mut next_branch };
            weight += weights[*child];
            parents[*child] = parent;
            *child += 1;
        }
        weights.push(weight);
    }
    let mut depths = vec![0; nodes];
    for node in (0..nodes - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths.truncate(leaves.len());
    depths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_complete_and_within_its_limit_however_skewed_the_counts() {
        let counts: [u32; 19] = std::array::from_fn(|symbol| 1 << symbol);
        for limit in [5, 7, 14] {
            let lengths = codes(&counts, limit).map(|(_, length)| length as usize);
            assert_eq!(lengths.iter().max(), Some(&limit));
            assert_eq!(lengths.iter().map(|length| 1 << (limit - length)).sum::<usize>(), 1 << limit);
            assert!(lengths.iter().rev().is_sorted());
        }
    }
}
