//! Which of a batch's pages make up a device column, and what each gives to it.

use arrow::datatypes::DataType;

use super::{Leaf, Pages, pages};
use crate::device::Buffer;
use crate::device::kernels::{Cast, Conversion, Encoding, SelectedRows};

/// A column is decoded as codes only if it has at least this many rows for each dictionary entry.
const FEWEST_ROWS_PER_ENTRY: usize = 2;

static CODES: Leaf = Leaf {
    data_type: DataType::UInt32,
    cast: Cast { conversion: Conversion::Integer, stored_width: 4, width: 4, scale: 1 },
};

/// A column chunk on the device.
pub struct Chunk<'a> {
    /// What `pages` was parsed from or staged to, at any alignment. It is only read.
    pub bytes: Buffer<u8>,
    pub pages: &'a Pages,
    pub leaf: &'a Leaf,
}

/// What a page gives to its column.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Values,
    /// The page fills no rows, and the pages after it look their values up in it.
    Dictionary,
    /// The page's indices into a dictionary of so many `entries`, each with `first` added.
    Codes {
        first: usize,
        entries: usize,
    },
}

/// A page within a column of the table.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub row_group: usize,
    pub chunk: &'a Chunk<'a>,
    pub page: &'a pages::Page,
    pub role: Role,
    pub first_row: usize,
    /// The bytes of its strings, if it is DELTA_BYTE_ARRAY and they have been measured.
    pub rebuilt_size: usize,
}

impl Entry<'_> {
    pub fn cast(&self) -> Cast {
        if let Role::Codes { .. } = self.role { CODES.cast } else { self.chunk.leaf.cast }
    }
}

/// The pages that fill one column.
pub struct PageList<'a> {
    /// The place of the pages' chunks in their row groups.
    pub column: usize,
    /// The column's type and width are this one's.
    pub leaf: &'a Leaf,
    pub rows: usize,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> PageList<'a> {
    /// Lists all the pages of `column`.
    pub fn of(row_groups: &'a [Vec<Chunk>], column: usize) -> PageList<'a> {
        let is_even = |chunks: &Vec<Chunk>| chunks[column].pages.rows == chunks[0].pages.rows;
        assert!(row_groups.iter().all(is_even), "a row group's chunks are as long");
        Self::of_chunks(&Vec::from_iter(row_groups.iter().map(|chunks| &chunks[column])), column)
    }

    /// Lists all the pages of `chunks`, each of which has the place `column` in its row group.
    pub fn of_chunks(chunks: &[&'a Chunk], column: usize) -> PageList<'a> {
        let (leaf, mut entries, mut rows) = (chunks[0].leaf, Vec::new(), 0);
        for (row_group, &chunk) in chunks.iter().enumerate() {
            assert_eq!(chunk.leaf.data_type, leaf.data_type, "a column has one type");
            for page in &chunk.pages.list {
                let role = if page.is_dictionary { Role::Dictionary } else { Role::Values };
                entries.push(Entry {
                    row_group,
                    chunk,
                    page,
                    role,
                    first_row: rows,
                    rebuilt_size: 0,
                });
                rows += if page.is_dictionary { 0 } else { page.count };
            }
        }
        PageList { column, leaf, rows, entries }
    }

    pub fn is_nullable(&self) -> bool {
        self.entries.iter().any(|entry| entry.page.levels.is_some())
    }

    /// Splits the column into the entries of all its dictionaries, and each row's place among those.
    /// If the column allows nulls, their code is zero, and no page fills that entry. Returns `None`
    /// if some page does not use its dictionary, or if the entries are nearly as many as the rows.
    pub fn as_codes(&self) -> Option<[PageList<'a>; 2]> {
        let (mut dictionaries, mut codes) = (Vec::new(), Vec::new());
        let (mut first, mut end) = (0, usize::from(self.is_nullable()));
        for &entry in &self.entries {
            if entry.role == Role::Dictionary {
                (first, end) = (end, end + entry.page.count);
                dictionaries.push(Entry { role: Role::Values, first_row: first, ..entry });
            } else if entry.page.encoding == Encoding::Dictionary {
                codes.push(Entry { role: Role::Codes { first, entries: end - first }, ..entry });
            } else {
                return None;
            }
        }
        let pays =
            end * FEWEST_ROWS_PER_ENTRY <= self.rows && self.leaf.data_type != DataType::Boolean;
        pays.then_some([
            PageList { rows: end, entries: dictionaries, ..*self },
            PageList { leaf: &CODES, entries: codes, ..*self },
        ])
    }

    /// Drops the pages that are far from any `selected` row, and the dictionaries that only those
    /// use. Returns how many pages it has dropped.
    pub fn skip_unselected(&mut self, selected: &SelectedRows) -> usize {
        let (all, mut needs_dictionary) = (self.entries.len(), false);
        self.entries.reverse();
        self.entries.retain(|&Entry { page, role, first_row, .. }| {
            if role == Role::Dictionary {
                return std::mem::take(&mut needs_dictionary);
            }
            let is_needed = selected.has_any_near(first_row..first_row + page.count);
            needs_dictionary |= is_needed && page.encoding == Encoding::Dictionary;
            is_needed
        });
        self.entries.reverse();
        all - self.entries.len()
    }
}
