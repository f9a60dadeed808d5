//! What a ranking must know of the rest of a split partition: how many rows and peers lie there.

use super::pieces::{are_equal, last_head, row, second_head};
use crate::algorithms::SortKey;
use crate::algorithms::sort::heads_of;
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::Beyond;
use crate::error::Result;

/// The runs of peers of a partition's pieces so far.
#[derive(Default)]
pub struct Census {
    pieces: Vec<Runs>,
    last_row: Option<Table>,
}

struct Runs {
    rows: u64,
    count: u64,
    first_rows: u64,
    last_rows: u64,
    /// Whether the first run began in an earlier piece.
    continues: bool,
}

impl Census {
    pub fn add(&mut self, stream: &Stream, piece: &Table, order_by: &[SortKey]) -> Result<()> {
        let peers = heads_of(stream, piece, order_by, None)?;
        let continues = match self.last_row.replace(row(stream, piece, piece.rows - 1)?) {
            Some(before) => are_equal(stream, &before, &row(stream, piece, 0)?, order_by)?,
            None => false,
        };
        self.pieces.push(Runs {
            rows: piece.rows as u64,
            count: peers.positions.len() as u64 - 1,
            first_rows: second_head(stream, &peers)? as u64,
            last_rows: (piece.rows - last_head(stream, &peers)?) as u64,
            continues,
        });
        Ok(())
    }

    /// What lies beyond each piece.
    pub fn finish(self) -> Vec<Beyond> {
        let mut all = vec![Beyond::default(); self.pieces.len()];
        let seams = self.pieces.iter().zip(self.pieces.iter().skip(1)).enumerate();
        for (i, (earlier, later)) in seams.clone() {
            all[i + 1].rows_before = all[i].rows_before + earlier.rows;
            all[i + 1].runs_before =
                all[i].runs_before + earlier.count - u64::from(later.continues);
            if later.continues {
                let further = if earlier.count == 1 { all[i].peers_before } else { 0 };
                all[i + 1].peers_before = earlier.last_rows + further;
            }
        }
        for (i, (_, later)) in seams.rev() {
            all[i].rows_after = all[i + 1].rows_after + later.rows;
            if later.continues {
                let further = if later.count == 1 { all[i + 1].peers_after } else { 0 };
                all[i].peers_after = later.first_rows + further;
            }
        }
        all
    }
}
