//! Finds the row groups that hold one of the first k rows, given the first k rows of each batch.

use datafusion::arrow::row::OwnedRow;

/// A batch's first k rows in stable order, or all if it has fewer: the keys of each, and the place
/// of its row group in the batch.
pub type TopRows = Vec<(OwnedRow, usize)>;

pub struct Candidates {
    k: usize,
    /// Whether the keys compared are all of the top-k's, so that no later key breaks their ties.
    has_all_keys: bool,
    /// The keys of the first k rows so far, in order.
    first: Vec<OwnedRow>,
}

impl Candidates {
    pub fn new(k: usize, has_all_keys: bool) -> Candidates {
        Candidates { k, has_all_keys, first: Vec::new() }
    }

    /// Adds a batch's first rows, and returns the k-th row so far.
    pub fn add(&mut self, top_rows: &TopRows) -> Option<OwnedRow> {
        self.first.extend(top_rows.iter().map(|(keys, _)| keys.clone()));
        self.first.sort();
        self.first.truncate(self.k);
        self.kth()
    }

    fn kth(&self) -> Option<OwnedRow> {
        self.first.get(self.k - 1).cloned()
    }

    /// Returns the cutoff at the k-th row. Call it after all batches have been added.
    pub fn cut(&self) -> Cut {
        let kth = self.kth();
        let ties = self.first.iter().filter(|keys| Some(*keys) == kth.as_ref()).count();
        Cut { k: self.k, kth, places_for_ties: self.has_all_keys.then_some(ties) }
    }
}

pub struct Cut {
    k: usize,
    kth: Option<OwnedRow>,
    /// How many more rows that tie with the k-th are needed. `None` means that any of them may be.
    places_for_ties: Option<usize>,
}

impl Cut {
    /// Tells which of a batch's row groups are needed. Batches must come in the scan's order.
    pub fn pass(&mut self, top_rows: &TopRows, row_groups: usize) -> Vec<bool> {
        let mut needed = vec![false; row_groups];
        for (place, (keys, row_group)) in top_rows.iter().enumerate() {
            match (&self.kth, &mut self.places_for_ties) {
                (None, _) => needed[*row_group] = true,
                (Some(kth), _) if keys < kth => needed[*row_group] = true,
                (Some(kth), _) if keys > kth => break,
                (_, Some(0)) => break,
                (_, Some(places)) => (needed[*row_group], *places) = (true, *places - 1),
                // Rows beyond the batch's first k may tie too, and lie here or in later row groups.
                (_, None) if place == self.k - 1 => needed[*row_group..].fill(true),
                (_, None) => needed[*row_group] = true,
            }
        }
        needed
    }
}
