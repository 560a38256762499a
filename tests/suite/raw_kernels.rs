//! Users' own `__global__` functions.

use gridfold::ndarray::{Array1, array};
use gridfold::{Columns, ErrorKind, Files, LaunchShape, Place, Segmentation, Session};

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, has_gpu};

const SOURCE: &str = "
#include <stdint.h>
template <class T>
__global__ void place(const T* from, uint64_t count, uint64_t first, T* to, T plus) {
    const uint64_t at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) to[first + at] = from[at] + plus;
}

// One block reverses the segment, by way of shared memory and then the scratch.
__global__ void reverse(const double* from, int count, double* scratch) {
    extern __shared__ double held[];
    if (threadIdx.x < count) held[threadIdx.x] = from[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < count) scratch[threadIdx.x] = held[count - 1 - threadIdx.x];
}";

fn gpu() -> Option<Session> {
    has_gpu().then(|| Session::cuda(0).unwrap())
}

#[test]
fn segments_come_in_order_and_whole() {
    let Some(mut gpu) = gpu() else { return };
    let values = Vec::from_iter(0..30_011u32);
    let (place, mut all, mut lengths) =
        (gpu.compile(SOURCE, "place<uint32_t>").unwrap(), gpu.buffer(values.len(), 7u32).unwrap(), Vec::new());
    assert_eq!(all.download().unwrap(), Array1::from_elem(values.len(), 7));
    let points =
        gpu.segments(&Columns::new().with("v", &values).unwrap(), &Segmentation::default().points(10_000), |segment| {
            lengths.push(segment.len());
            assert_says(segment.column::<f32>("v").err().unwrap(), &["is u32, not f32"]);
            // SAFETY: these are the kernel's parameters, and `all` has room for every point.
            unsafe {
                segment
                    .launch(&place, (segment.column::<u32>("v")?, segment.len(), segment.first_index(), &mut all, 5u32))
            }
        });
    assert_eq!((points.unwrap(), lengths), (30_011, vec![10_000, 10_000, 10_000, 11]));
    assert_eq!(all.download().unwrap(), Array1::from(values) + 5);
}

#[test]
fn kernels_have_their_own_shape_shared_memory_and_scratch() {
    let Some(mut gpu) = gpu() else { return };
    let folder = Folder::new();
    let files =
        Files::open([folder.write("a.las", PLAIN.of(&[1.25, 2.5, 3.75, 5.0, 6.25].map(|z| [0.0, 0.0, z])))]).unwrap();
    let [reverse, place] = ["reverse", "place<double>"].map(|entry| gpu.compile(SOURCE, entry).unwrap());
    let (mut out, how) = (gpu.buffer([5], 0.0f64).unwrap(), Segmentation::of(["z"]).points(3).scratch(24));
    out.upload(array![9.0, 9.0, 9.0, 9.0, 9.0].view()).unwrap();
    // SAFETY: these are the kernels' parameters, and the scratch holds a segment.
    let launched = gpu.segments(&files, &how, |segment| unsafe {
        let shape =
            LaunchShape::new([1; 3], [64, 1, 1]).shared_bytes(if segment.len() == 3 { 40 << 10 } else { 64 << 10 });
        reverse.launch(shape, (segment.column::<f64>("z")?, segment.len() as i32, segment.scratch()))?;
        segment.launch(&place, (segment.scratch(), segment.len(), segment.first_index(), &mut out, 0.0))
    });
    launched.unwrap();
    // SAFETY: as above, outside any loop.
    unsafe { place.launch(LaunchShape::covering(5), (&out, 5usize, 0usize, &out, 1.0)).unwrap() };
    assert_eq!(out.download().unwrap(), array![4.75, 3.5, 2.25, 7.25, 6.0]);
    assert!(gpu.plan_segments(&files, &how).unwrap().iter().any(|row| (row.place, row.bytes) == (Place::Device, 24)));
}

#[test]
fn misuse_is_an_error() {
    assert_says(Session::cpu().compile(SOURCE, "reverse").err().unwrap(), &["needs a GPU"]);
    let (Some(gpu), Some(mut other)) = (gpu(), gpu()) else { return };
    let mut gpu = gpu.memory(1000);
    assert_eq!(gpu.compile(SOURCE, "missing").err().unwrap().kind(), ErrorKind::Kernel);
    let (first, foreign) = (gpu.buffer(600, 0u8).unwrap(), other.buffer(8, 0.0f64).unwrap());
    assert_says(gpu.buffer(600, 0u8).err().unwrap(), &["600 B", "leaves 400 B"]);
    drop(first);
    gpu.buffer(600, 0u8).unwrap();
    // SAFETY: it is refused before it runs.
    let launched =
        unsafe { gpu.compile(SOURCE, "reverse").unwrap().launch(LaunchShape::covering(1), (&foreign, 1, &foreign)) };
    assert_says(launched.unwrap_err(), &["another session"]);
}
