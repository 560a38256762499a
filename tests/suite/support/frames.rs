//! Takes a state file apart and puts it together, so that a test can change it behind its checksums.

/// The signature and the version.
const HEAD: usize = 16;

pub fn split(state: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut frames) = (&state[HEAD..], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let (content, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        frames.push(content.to_vec());
        rest = &after[4..];
    }
    frames
}

/// A file that begins as `state` does.
pub fn join(state: &[u8], frames: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut bytes, mut covered) = (state[..HEAD].to_vec(), state[..HEAD].to_vec());
    for frame in frames {
        let framed = [&(frame.len() as u32).to_le_bytes()[..], &frame].concat();
        covered.extend(&framed);
        bytes.extend(framed.into_iter().chain(crc32fast::hash(&covered).to_le_bytes()));
    }
    bytes
}
