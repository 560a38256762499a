//! Lists the devices that can run a job here, and says what is missing for a GPU that cannot.

use super::driver::Driver;
use super::nvrtc::Nvrtc;
use crate::plan::cost::Link;
use crate::util::error::Error;
use crate::util::host;
use crate::util::human;

/// A device, or a kind of device that this machine lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that opens the device: `cpu` or `cuda:N`. It is `cuda` where there is no GPU.
    pub name: String,
    /// What the device is, in words.
    pub description: String,
    /// Why no job can run on the device, if none can.
    pub problem: Option<Error>,
}

/// The CPU, then each GPU. This opens no CUDA context, and so takes no GPU memory.
pub fn devices() -> Vec<DeviceInfo> {
    let description = format!("{} threads, {} available", host::cores(), human::bytes(host::available_memory()));
    let mut found = vec![DeviceInfo { name: "cpu".into(), description, problem: None }];
    let unusable = |name, problem| DeviceInfo { name, description: "not available".into(), problem: Some(problem) };
    let driver = match Driver::start() {
        Ok(driver) => driver,
        Err(problem) => {
            found.push(unusable("cuda".into(), problem));
            return found;
        }
    };
    for ordinal in 0..driver.devices {
        let name = format!("cuda:{ordinal}");
        found.push(match driver.card(ordinal) {
            Err(problem) => unusable(name, problem),
            Ok(card) => {
                let (major, minor) = driver.version;
                let memory = human::bytes(card.memory);
                let mut description =
                    format!("{}, {memory}, sm_{}, driver for CUDA {major}.{minor}", card.name, card.architecture);
                description += &format!(", {} processors", card.processors);
                if let Link::Pcie(rate) = card.link {
                    description += &format!(", PCIe at {rate} GB/s");
                }
                let nvrtc = Nvrtc::find(major, card.architecture);
                if let Ok(Nvrtc { version: (major, minor), path, .. }) = nvrtc {
                    description += &format!(", NVRTC {major}.{minor} ({})", path.display());
                }
                DeviceInfo { name, description, problem: nvrtc.err() }
            }
        });
    }
    found
}
