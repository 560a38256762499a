//! One input of a merge: a state file, the bytes of such a file, or a grid. All three are read as a header and blocks.

use std::borrow::{Borrow, Cow};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::block::Block;
use super::export::{Export, describe};
use super::frames::{Mark, OVERHEAD, damaged};
use super::header::Header;
use super::plane::Plane;
use super::resume::Resume;
use crate::grid::Grid;
use crate::source::crs::Crs;
use crate::storage::{self, Opener, ReadAt};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

pub(crate) struct Part<'a> {
    /// The part's name in errors.
    pub(super) name: String,
    pub(super) header: Header,
    /// An upper bound on the occupied cells. For a file, it follows from the file's size.
    pub(super) most_cells: u64,
    /// Where the first block is.
    pub(super) start: Position,
    content: Content<'a>,
}

enum Content<'a> {
    Stored(Store<'a>),
    Grid(Box<dyn Borrow<Grid> + 'a>, Export),
}

enum Store<'a> {
    /// A path, the file's length, and the open file. While the file is held open, another may safely take its name.
    File(PathBuf, u64, Option<File>),
    Bytes(Cow<'a, [u8]>),
    /// A temporary copy of a URL.
    Fetched(Arc<dyn ReadAt>),
}

/// A place between two blocks.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    mark: Mark,
    /// In a file, the least that the next cell can be. In a grid, what [`Export::block`] goes on from.
    next: u64,
}

impl<'a> Part<'a> {
    /// Reads only the header, unless the file is a pipe or a URL.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if storage::is_url(path) {
            let opener = Opener::default();
            let copy =
                opener.open(path).and_then(|file| opener.fetch_whole(file)).map_err(|error| error.reading(path))?;
            return Self::stored(storage::shown(path).display().to_string(), Store::Fetched(copy));
        }
        let store = File::open(path).and_then(|mut file| {
            let metadata = file.metadata()?;
            let mut bytes = Vec::new();
            match metadata.is_file() {
                true => Ok(Store::File(path.into(), metadata.len(), Some(file))),
                false => file.read_to_end(&mut bytes).map(|_| Store::Bytes(bytes.into())),
            }
        });
        Self::stored(path.display().to_string(), store.map_err(|cause| unreadable(cause).reading(path))?)
    }

    pub(super) fn of_bytes(name: String, bytes: Cow<'a, [u8]>) -> Result<Self> {
        Self::stored(name, Store::Bytes(bytes))
    }

    pub(crate) fn of_grid(name: String, grid: impl Borrow<Grid> + 'a) -> Result<Self> {
        let (header, export) = describe(grid.borrow())?;
        let most_cells =
            grid.borrow().state.slots().min(if header.halo() == [0; 3] { header.points.used } else { u64::MAX });
        Ok(Self {
            name,
            header,
            most_cells,
            start: Position::default(),
            content: Content::Grid(Box::new(grid), export),
        })
    }

    /// Closes the file, which is then reopened for each read, so that there can be any number of parts.
    pub(crate) fn closed(mut self) -> Self {
        if let Content::Stored(Store::File(.., held)) = &mut self.content {
            *held = None;
        }
        self
    }

    pub(crate) fn crs(&self) -> Option<Crs> {
        self.header.crs.as_ref()?.restore()
    }

    /// Removes and returns the checkpoint record, if this state is a checkpoint.
    pub(crate) fn take_resume(&mut self) -> Option<Resume> {
        self.header.checkpoint.take()
    }

    fn stored(name: String, store: Store<'a>) -> Result<Self> {
        let read = || {
            let mut input = store.read_from(0)?;
            let mut mark = Mark::start(&mut input)?;
            Ok((Header::parse(&mark.frame(&mut input, store.length())?)?, mark))
        };
        let (header, mark) = read().map_err(|error: Error| error.under(format!("cannot read {name}")))?;
        let each = 1 + 8 * header.planes.iter().map(Plane::words).sum::<usize>() as u64;
        let most_cells = (store.length() - mark.offset).saturating_sub(OVERHEAD) / each;
        Ok(Self { name, header, most_cells, start: Position { mark, next: 0 }, content: Content::Stored(store) })
    }

    /// Gives `take` each block from `position` on, until `take` returns false to say that it has not finished with a
    /// block. Returns the position of that block, or `None` at the end.
    pub(super) fn read(
        &self,
        mut position: Position,
        take: &mut dyn FnMut(Block) -> Result<bool>,
    ) -> Result<Option<Position>> {
        let named = |error: Error| error.under(format!("cannot read {}", self.name));
        let mut input = None;
        loop {
            let before = position;
            let block = match &self.content {
                Content::Grid(grid, export) => export.block(&(**grid).borrow().state, &mut position.next),
                Content::Stored(store) => {
                    let input = match &mut input {
                        Some(input) => input,
                        none => none.insert(store.read_from(position.mark.offset).map_err(named)?),
                    };
                    self.stored_block(input, store.length(), &mut position).map_err(named)?
                }
            };
            let Some(block) = block else { return Ok(None) };
            if !take(block)? {
                return Ok(Some(before));
            }
        }
    }

    fn stored_block(&self, input: &mut dyn Read, length: u64, position: &mut Position) -> Result<Option<Block>> {
        let header = &self.header;
        let frame = position.mark.frame(input, length)?;
        match (frame.is_empty(), position.mark.offset == length) {
            (true, true) => return Ok(None),
            (true, false) => return Err(damaged("there is more after its end")),
            (false, _) => {}
        }
        let allowed = position.next..header.cells().unwrap_or(0);
        let block = Block::decode(&frame, &header.planes, allowed, header.points.read())?;
        position.next = block.cells.last().map_or(0, |last| last + 1);
        Ok(Some(block))
    }
}

impl Store<'_> {
    fn length(&self) -> u64 {
        match self {
            Self::File(_, length, _) => *length,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Fetched(copy) => copy.length(),
        }
    }

    fn read_from(&self, offset: u64) -> Result<Box<dyn Read + '_>> {
        match self {
            Self::Bytes(bytes) => Ok(Box::new(&bytes[offset as usize..])),
            Self::Fetched(copy) => Ok(copy.stream(offset..copy.length(), &Cancel::new())),
            Self::File(path, _, held) => {
                let mut file = held.as_ref().map_or_else(|| File::open(path), File::try_clone).map_err(unreadable)?;
                file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
                Ok(Box::new(file))
            }
        }
    }
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => Error::input("there is no such file").help("check the name"),
        io::ErrorKind::IsADirectory => Error::input("it is a folder").help("name the states in it: FOLDER/*.gridfold"),
        _ => Error::input(cause),
    }
}
