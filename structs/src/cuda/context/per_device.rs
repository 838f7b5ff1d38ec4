//! State that a higher layer keeps for each device.

use parking_lot::RwLock;

use super::device::Device;

/// One value for each [`Device`], which lives as long as the process.
pub(in crate::cuda) struct PerDevice<T: 'static>(RwLock<Vec<(Device, &'static T)>>);

impl<T> PerDevice<T> {
    pub(in crate::cuda) const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    pub(in crate::cuda) fn get_or(&self, device: Device, make: impl FnOnce() -> T) -> &'static T {
        let find = |all: &[(Device, &'static T)]| {
            all.iter().find(|(known, _)| *known == device).map(|&(_, value)| value)
        };
        if let Some(value) = find(&self.0.read()) {
            return value;
        }
        let mut all = self.0.write();
        find(&all).unwrap_or_else(|| {
            let value = &*Box::leak(Box::new(make()));
            all.push((device, value));
            value
        })
    }

    pub(in crate::cuda) fn all(&self) -> Vec<&'static T> {
        self.0.read().iter().map(|&(_, value)| value).collect()
    }
}
