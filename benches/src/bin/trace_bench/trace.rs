//! A recorded run of allocations and frees. `benches/gpu/traces` describes the format.

use std::error::Error;
use std::path::Path;

use crate::allocators::Allocator;

/// A place holds a live allocation. Places are reused, or the replay would mostly time its own
/// cache misses.
enum Operation {
    Allocate { place: u32, bytes: usize },
    Free { place: u32 },
}

pub struct Trace {
    pub name: String,
    /// It ends by freeing all that the file leaves live.
    operations: Vec<Operation>,
    places: usize,
    pub live_peak: u64,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let text = std::fs::read_to_string(path)
            .map_err(|cause| format!("{}: {cause}", path.display()))?;
        let (mut operations, mut sizes, mut live, mut live_peak) = (Vec::new(), Vec::new(), 0, 0);
        let (mut places, mut vacant) = (0.., Vec::new());
        for line in text.lines() {
            let bad = || {
                format!(
                    "{}: {line:?} is not `a ID BYTES` or `f ID` of a live allocation",
                    path.display()
                )
            };
            operations.push(match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["a", id, bytes] if id.parse() == Ok(sizes.len()) => {
                    let bytes = bytes.parse().map_err(|_| bad())?;
                    let place = vacant.pop().or_else(|| places.next()).ok_or_else(bad)?;
                    sizes.push(Some((place, bytes)));
                    live += bytes as u64;
                    Operation::Allocate { place, bytes }
                }
                ["f", id] => {
                    let id: usize = id.parse().map_err(|_| bad())?;
                    let (place, bytes) =
                        sizes.get_mut(id).and_then(Option::take).ok_or_else(bad)?;
                    live -= bytes as u64;
                    vacant.push(place);
                    Operation::Free { place }
                }
                _ => return Err(bad().into()),
            });
            live_peak = live_peak.max(live);
        }
        operations.extend(sizes.into_iter().flatten().map(|(place, _)| Operation::Free { place }));
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, operations, places: places.start as usize, live_peak })
    }

    pub fn len(&self) -> usize {
        self.operations.len()
    }

    /// Calls `after_allocation` with the count so far. `live` is space to reuse.
    pub fn replay<A: Allocator>(
        &self,
        allocator: &A,
        live: &mut Vec<Option<A::Allocation>>,
        mut after_allocation: impl FnMut(usize),
    ) -> natptr::Result<()> {
        live.resize_with(self.places, || None);
        let mut allocations = 0;
        for operation in &self.operations {
            match *operation {
                Operation::Allocate { place, bytes } => {
                    live[place as usize] = Some(allocator.allocate(bytes)?);
                    allocations += 1;
                    after_allocation(allocations);
                }
                Operation::Free { place } => allocator.free(&mut live[place as usize]),
            }
        }
        Ok(())
    }
}
