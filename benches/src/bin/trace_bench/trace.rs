//! A recorded run of allocations and frees. `benches/gpu/traces` describes the format.

use std::error::Error;
use std::path::Path;

use crate::allocators::Allocator;

/// A slot holds a live block. Slots are reused, or the replay would mostly time its own cache misses.
enum Operation {
    Allocate { slot: u32, bytes: usize },
    Free { slot: u32 },
}

pub struct Trace {
    pub name: String,
    /// It ends by freeing all that the file leaves live.
    operations: Vec<Operation>,
    slots: usize,
    pub live_peak: u64,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let text = std::fs::read_to_string(path)
            .map_err(|cause| format!("{}: {cause}", path.display()))?;
        let (mut operations, mut sizes, mut live, mut live_peak) = (Vec::new(), Vec::new(), 0, 0);
        let (mut slots, mut vacant) = (0.., Vec::new());
        for line in text.lines() {
            let bad = || {
                format!(
                    "{}: {line:?} is not `a ID BYTES` or `f ID` of a live block",
                    path.display()
                )
            };
            operations.push(match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["a", id, bytes] if id.parse() == Ok(sizes.len()) => {
                    let bytes = bytes.parse().map_err(|_| bad())?;
                    let slot = vacant.pop().or_else(|| slots.next()).ok_or_else(bad)?;
                    sizes.push(Some((slot, bytes)));
                    live += bytes as u64;
                    Operation::Allocate { slot, bytes }
                }
                ["f", id] => {
                    let id: usize = id.parse().map_err(|_| bad())?;
                    let (slot, bytes) = sizes.get_mut(id).and_then(Option::take).ok_or_else(bad)?;
                    live -= bytes as u64;
                    vacant.push(slot);
                    Operation::Free { slot }
                }
                _ => return Err(bad().into()),
            });
            live_peak = live_peak.max(live);
        }
        operations.extend(sizes.into_iter().flatten().map(|(slot, _)| Operation::Free { slot }));
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, operations, slots: slots.start as usize, live_peak })
    }

    pub fn len(&self) -> usize {
        self.operations.len()
    }

    /// Calls `after_allocation` with the number of allocations so far. `blocks` is room to reuse.
    pub fn replay<A: Allocator>(
        &self,
        allocator: &A,
        blocks: &mut Vec<Option<A::Block>>,
        mut after_allocation: impl FnMut(usize),
    ) -> natptr::Result<()> {
        blocks.resize_with(self.slots, || None);
        let mut allocations = 0;
        for operation in &self.operations {
            match *operation {
                Operation::Allocate { slot, bytes } => {
                    blocks[slot as usize] = Some(allocator.allocate(bytes)?);
                    allocations += 1;
                    after_allocation(allocations);
                }
                Operation::Free { slot } => allocator.free(&mut blocks[slot as usize]),
            }
        }
        Ok(())
    }
}
