//! A stable sort of many arrays at once, by a comparison that is best made of many pairs at once.

use std::ops::Range;

use wasmhost_core::Result;
use wasmhost_core::lists::Lists;

/// Two items of one row, as their places among the items of all rows.
pub struct Pair {
    pub row: u32,
    pub later: u32,
    pub earlier: u32,
}

/// Two neighbouring runs that are being merged, as what is left of each.
struct Merge {
    row: u32,
    first: Range<usize>,
    second: Range<usize>,
    /// Where the next item goes.
    next: usize,
}

/// Sorts each of `lists`. `precedes` says of each pair whether the later item must come first. Its
/// answers need not agree with each other.
pub fn merge_sort(
    lists: &Lists,
    mut precedes: impl FnMut(&[Pair]) -> Result<Vec<bool>>,
) -> Result<Lists> {
    let mut order = Vec::from_iter(0..lists.items.len() as u32);
    let longest = lists.offsets.lengths().max().unwrap_or(0);
    for width in (0..).map(|pass| 1 << pass).take_while(|width| *width < longest) {
        let (runs, mut merges) = (order.clone(), merges(lists, width));
        while !merges.is_empty() {
            let pairs = Vec::from_iter(merges.iter().map(|merge| Pair {
                row: merge.row,
                later: runs[merge.second.start],
                earlier: runs[merge.first.start],
            }));
            for (merge, precedes) in merges.iter_mut().zip(precedes(&pairs)?) {
                let run = if precedes { &mut merge.second } else { &mut merge.first };
                order[merge.next] = runs[run.start];
                run.start += 1;
                merge.next += 1;
                // What is left of the second run would be in its place already.
                if merge.second.is_empty() {
                    order[merge.next..merge.second.end].copy_from_slice(&runs[merge.first.clone()]);
                }
            }
            merges.retain(|merge| !merge.first.is_empty() && !merge.second.is_empty());
        }
    }
    lists.pick(|_, items| Some(order[items].iter().map(|item| *item as usize)))
}

/// Those of one pass, in which each run has `width` items or is the last of its row.
fn merges(lists: &Lists, width: usize) -> Vec<Merge> {
    let mut all = Vec::new();
    for (row, items) in (0..).zip(lists.rows()) {
        let Range { start, end } = items.unwrap_or_default();
        all.extend((start + width..end).step_by(2 * width).map(|middle| Merge {
            row,
            first: middle - width..middle,
            second: middle..end.min(middle + width),
            next: middle - width,
        }));
    }
    all
}
