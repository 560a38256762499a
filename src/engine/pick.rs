//! Picks the points to write out of segments, on the host, as columns or as whole LAS records.

use std::ops::Range;

use super::points::{Fate, Selection};
use crate::backend::binning::{BlockEvaluator, Deriver, HostSegment};
use crate::plan::WritingPlan;
use crate::program::expr::Term;
use crate::program::kernel::PassCounters;
use crate::source::formats::{InputFile, RecordColumns, RecordField};
use crate::source::points::text::Text;
use crate::source::points::{Column, Layout};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// What is given to the writer of each point.
#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    /// The columns at these places in the schema. Scaled ones come as their `f64` values.
    Columns(&'a [usize]),
    /// Whole LAS records.
    Records {
        /// The inputs that hold points, by their numbers.
        files: &'a [InputFile<'a>],
        /// For each of them that is LAS, the index after its last point and its bytes a record.
        inputs: &'a [(u64, usize)],
        /// If all are LAS, and every record is made of the same standard fields and nothing else, those fields.
        fields: Option<&'a [RecordField]>,
    },
}

/// Which points are written.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    /// Those with these indexes, which ascend. A part that has none of them is not decoded.
    Indexes(&'a [u64]),
    Program(&'a Selection),
}

/// A batch of points that were picked, in order.
#[derive(Default)]
pub(crate) struct Picked {
    /// The number of the input that they are all from.
    pub input: usize,
    /// The bytes of each column, or of the records.
    pub columns: Vec<Vec<u8>>,
    /// The new values of each column that is set.
    pub values: Vec<Vec<f64>>,
    pub indexes: Vec<u64>,
    /// The values of any columns of [text](crate::source::points::text).
    pub text: Vec<u8>,
}

impl Choice<'_> {
    pub(super) fn may_keep(self, range: Range<u64>) -> bool {
        match self {
            Self::Indexes(indexes) => !within(indexes, range).is_empty(),
            Self::Program(_) => true,
        }
    }
}

fn within(indexes: &[u64], range: Range<u64>) -> &[u64] {
    let below = |end| indexes.partition_point(|&index| index < end);
    &indexes[below(range.start)..below(range.end)]
}

impl Shape<'_> {
    /// The columns to read, and the layout of a segment. The shape's own columns come first, and then the program's.
    pub(super) fn to_read(self, choice: Choice<'_>, schema: &[Column], points: usize) -> (Vec<usize>, Layout) {
        match self {
            Self::Columns(own) => {
                let mut places = own.to_vec();
                if let Choice::Program(selection) = choice {
                    places.extend(selection.program().stored_places().into_iter().filter(|place| !own.contains(place)));
                }
                let dtypes = Vec::from_iter(places.iter().map(|&place| schema[place].dtype()));
                (places, Layout::new(&dtypes, points))
            }
            Self::Records { inputs, .. } => {
                let bytes = points * inputs.iter().map(|&(_, stride)| stride).max().unwrap_or(0);
                (Vec::new(), Layout { offsets: vec![0], bytes, ..Layout::new(&[], points) })
            }
        }
    }
}

/// One thread's working state.
pub(super) struct Picker<'a> {
    shape: Shape<'a>,
    schema: &'a [Column],
    chooser: Chooser<'a>,
    /// For records, what makes the program's columns from those of the input at hand.
    record_columns: Option<RecordColumns>,
    picked: Picked,
}

enum Chooser<'a> {
    Indexes(&'a [u64]),
    Program(Box<Evaluation<'a>>),
}

/// One thread's state for running a selection's program.
struct Evaluation<'a> {
    selection: &'a Selection,
    deriver: Deriver,
    evaluator: BlockEvaluator,
    /// Where each column that the program reads is in a segment of columns.
    read_at: Vec<usize>,
    /// Room for those columns, where they are made from records.
    layout: Layout,
    extracted: HostBuffer,
}

impl<'a> Picker<'a> {
    /// `places` are the columns that are read, in segments of up to `points`.
    pub(super) fn new(
        shape: Shape<'a>,
        choice: Choice<'a>,
        schema: &'a [Column],
        places: &[usize],
        points: usize,
    ) -> Result<Self> {
        let chooser = match choice {
            Choice::Indexes(indexes) => Chooser::Indexes(indexes),
            Choice::Program(selection) => {
                let program = selection.program();
                let read_at = |wanted| places.iter().position(|&place| place == wanted);
                let is_records = matches!(shape, Shape::Records { .. });
                let layout = Layout::new(&program.stored_dtypes(), if is_records { points } else { 0 });
                Chooser::Program(Box::new(Evaluation {
                    selection,
                    deriver: Deriver::new(program),
                    evaluator: BlockEvaluator::new(),
                    read_at: program.stored_places().into_iter().filter_map(read_at).collect(),
                    extracted: HostBuffer::zeroed(layout.bytes)?,
                    layout,
                }))
            }
        };
        Ok(Self { shape, schema, chooser, record_columns: None, picked: Picked::default() })
    }

    /// Makes ready for the segments of one input. No points may be waiting.
    pub(super) fn begin_input(&mut self, input: usize) -> Result<()> {
        if let Shape::Records { files, .. } = self.shape
            && (self.record_columns.is_none() || input != self.picked.input)
        {
            let places = match &self.chooser {
                Chooser::Indexes(_) => Vec::new(),
                Chooser::Program(evaluation) => evaluation.selection.program().stored_places(),
            };
            let columns = Vec::from_iter(places.into_iter().map(|place| self.schema[place].clone()));
            self.record_columns = Some(files[input].record_columns(&columns)?);
        }
        self.picked.input = input;
        Ok(())
    }

    /// Whether the points that are waiting, or their text, fill a batch.
    pub(super) fn is_full(&self, plan: WritingPlan) -> bool {
        let Picked { indexes, text, .. } = &self.picked;
        indexes.len() >= plan.batch_points || text.len() >= plan.batch_points * WritingPlan::TEXT_A_POINT
    }

    pub(super) fn take(&mut self) -> Picked {
        let input = self.picked.input;
        std::mem::replace(&mut self.picked, Picked { input, ..Picked::default() })
    }

    /// Adds the segment's chosen points to those that are waiting.
    pub(super) fn pick(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let earlier = self.picked.indexes.len();
        match &mut self.chooser {
            Chooser::Indexes(indexes) => {
                self.picked
                    .indexes
                    .extend(within(indexes, segment.first_index..segment.first_index + segment.points as u64));
            }
            Chooser::Program(evaluation) => {
                evaluation.choose(segment, self.record_columns.as_ref(), &mut self.picked)?
            }
        }
        let Picked { columns, indexes, text, .. } = &mut self.picked;
        let chosen = &indexes[earlier..];
        match self.shape {
            Shape::Records { .. } => {
                columns.resize(1, Vec::new());
                let stride = self.record_columns.as_ref().expect("an input has begun").stride();
                copy_rows(segment, 0, stride, chosen, &mut columns[0]);
            }
            Shape::Columns(places) => {
                columns.resize(places.len(), Vec::new());
                for (at, (picked, &place)) in columns.iter_mut().zip(places).enumerate() {
                    let column = &self.schema[place];
                    let start = picked.len();
                    copy_rows(segment, at, column.dtype().size(), chosen, picked);
                    if column.is_scaled() {
                        picked.resize(start + chosen.len() * size_of::<f64>(), 0);
                        segment.decodes[at].widen_in_place(column.dtype(), &mut picked[start..]);
                    }
                    if column.is_text {
                        copy_text(segment.text, &mut picked[start..], text);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Appends the points with these indexes from one of a segment's columns, whose values have `size` bytes.
fn copy_rows(segment: &HostSegment<'_>, column: usize, size: usize, indexes: &[u64], out: &mut Vec<u8>) {
    let stored = segment.columns[column];
    if indexes.len() == segment.points {
        return out.extend_from_slice(&stored[..segment.points * size]);
    }
    for run in indexes.chunk_by(|&index, &next| index + 1 == next) {
        let row = (run[0] - segment.first_index) as usize;
        out.extend_from_slice(&stored[row * size..][..run.len() * size]);
    }
}

/// Copies the values at some places in one buffer of text to another, and changes the places to match.
fn copy_text(from: &[u8], places: &mut [u8], to: &mut Vec<u8>) {
    for place in places.as_chunks_mut().0 {
        if let Some(value) = Text::at(from, f64::from_ne_bytes(*place)) {
            *place = value.push(to).to_ne_bytes();
        }
    }
}

impl Evaluation<'_> {
    /// Adds the indexes and the new values of the points that the program keeps, and counts the others.
    fn choose(
        &mut self,
        segment: &HostSegment<'_>,
        from_records: Option<&RecordColumns>,
        picked: &mut Picked,
    ) -> Result<()> {
        let Self { selection, deriver, evaluator, read_at, layout, extracted } = self;
        let (columns, decodes): (Vec<&[u8]>, Vec<_>) = match from_records {
            Some(own) => {
                own.extract(&segment.columns[0][..segment.points * own.stride()], layout, extracted);
                let column = |at| (&extracted[layout.span(at, 0..segment.points)], own.decodes[at]);
                (0..layout.dtypes.len()).map(column).unzip()
            }
            None => read_at.iter().map(|&at| (segment.columns[at], segment.decodes[at])).unzip(),
        };
        let inputs = HostSegment { columns: &columns, decodes: &decodes, ..*segment };
        let mut fates = [0; Fate::COUNT];
        picked.values.resize(selection.sets.len(), Vec::new());
        deriver.for_each_block(&selection.spec, &inputs, |rows| {
            let first = rows.first_index();
            let earlier = picked.indexes.len();
            if let Term::Number(_) = selection.fate() {
                picked.indexes.extend(first..first + rows.len() as u64);
            } else {
                for (index, &fate) in (first..).zip(evaluator.run(selection.fate(), rows)) {
                    match fate as u8 {
                        0 => picked.indexes.push(index),
                        other => fates[usize::from(other)] += 1,
                    }
                }
            }
            let kept = &picked.indexes[earlier..];
            for (term, values) in selection.new_values().zip(&mut picked.values).filter(|_| !kept.is_empty()) {
                let all = evaluator.run(term, rows);
                values.extend(kept.iter().map(|index| all[(index - first) as usize]));
            }
            Ok(())
        })?;
        selection.count(&PassCounters {
            read: segment.points as u64,
            invalid: fates[Fate::Invalid as usize],
            filtered: fates[Fate::Filtered as usize],
            outside: fates[Fate::Outside as usize],
            off_raster: std::mem::take(&mut deriver.off_raster),
            ..PassCounters::default()
        });
        Ok(())
    }
}
