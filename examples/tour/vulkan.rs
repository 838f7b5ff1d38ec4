//! Just enough Vulkan, without a display, to own timeline semaphores.

#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};

use ash::{Device, Entry, Instance, khr, vk};

use crate::proof::{Proof, Stop};

const WAIT_NANOS: u64 = 5_000_000_000;
const AS_FD: vk::ExternalSemaphoreHandleTypeFlags = vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;

pub struct Vulkan {
    semaphores: Vec<vk::Semaphore>,
    device: Device,
    instance: Instance,
    _loader: Entry,
}

impl From<vk::Result> for Stop {
    fn from(error: vk::Result) -> Self {
        Self::Failed(format!("Vulkan: {error}"))
    }
}

fn missing(cause: impl std::fmt::Display) -> Stop {
    Stop::Skipped(format!("no Vulkan: {cause}"))
}

impl Vulkan {
    /// Opens the GPU that has this UUID.
    pub fn open(uuid: [u8; 16]) -> Proof<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [khr::external_semaphore_fd::NAME.as_ptr()];
        let mut timelines = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        let wanted = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let wanted = wanted.enabled_extension_names(&extensions).push_next(&mut timelines);
        // SAFETY: the system's loader is sound to load, and every struct outlives its call.
        unsafe {
            let loader = Entry::load().map_err(missing)?;
            let about = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = loader.create_instance(&about, None).map_err(missing)?;
            let is_ours = |gpu: &vk::PhysicalDevice| {
                let mut id = vk::PhysicalDeviceIDProperties::default();
                instance.get_physical_device_properties2(
                    *gpu,
                    &mut vk::PhysicalDeviceProperties2::default().push_next(&mut id),
                );
                id.device_uuid == uuid
            };
            let gpu =
                instance.enumerate_physical_devices().map_err(missing)?.into_iter().find(is_ours);
            let device = instance.create_device(
                gpu.ok_or_else(|| missing("it does not list this GPU"))?,
                &wanted,
                None,
            )?;
            Ok(Self { semaphores: Vec::new(), device, instance, _loader: loader })
        }
    }

    /// Creates a timeline semaphore at 0, and returns a descriptor for it.
    pub fn export_timeline(&mut self) -> Proof<OwnedFd> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let mut exported = vk::ExportSemaphoreCreateInfo::default().handle_types(AS_FD);
        let wanted =
            vk::SemaphoreCreateInfo::default().push_next(&mut timeline).push_next(&mut exported);
        let exporter = khr::external_semaphore_fd::Device::new(&self.instance, &self.device);
        // SAFETY: the device has the feature and the extension, and the descriptor is a new one.
        unsafe {
            let semaphore = self.device.create_semaphore(&wanted, None)?;
            self.semaphores.push(semaphore);
            let fd = exporter.get_semaphore_fd(
                &vk::SemaphoreGetFdInfoKHR::default().semaphore(semaphore).handle_type(AS_FD),
            )?;
            Ok(OwnedFd::from_raw_fd(fd))
        }
    }

    /// Waits until each semaphore has reached its value, and returns their counters.
    pub fn wait_for(&self, values: &[u64]) -> Proof<Vec<u64>> {
        assert_eq!(values.len(), self.semaphores.len());
        // SAFETY: the semaphores are live timelines, and each has a value.
        unsafe {
            let wait = vk::SemaphoreWaitInfo::default().semaphores(&self.semaphores).values(values);
            self.device.wait_semaphores(&wait, WAIT_NANOS)?;
            self.semaphores
                .iter()
                .map(|&semaphore| Ok(self.device.get_semaphore_counter_value(semaphore)?))
                .collect()
        }
    }
}

impl Drop for Vulkan {
    fn drop(&mut self) {
        // SAFETY: no Vulkan work was submitted, and CUDA has references of its own.
        unsafe {
            self.semaphores
                .iter()
                .for_each(|&semaphore| self.device.destroy_semaphore(semaphore, None));
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
