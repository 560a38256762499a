//! Finds what connects a GPU to the host's memory, without opening the GPU.
//!
//! The driver does not state the speed of a PCIe link. Linux does, for each device on the way from the host to the card.

use std::path::Path;

use crate::plan::cost::Link;

/// A virtual machine's ports may state the first generation's speed, whatever they carry. No slower speed is believed.
const SLOWEST_GIGATRANSFERS: f64 = 5.0;
/// From this speed on, the line code costs next to nothing. Below it, ten bits carry a byte.
const EFFICIENT_GIGATRANSFERS: f64 = 8.0;

/// The link of the device at a PCI address, such as `0000:3B:00.0`.
pub(super) fn of_address(address: &str) -> Link {
    of_folder(&Path::new("/sys/bus/pci/devices").join(address.to_ascii_lowercase()))
}

/// A card may be in a slot that is slower or narrower than itself. Its folder is inside those of its bridges.
fn of_folder(card: &Path) -> Link {
    let Ok(card) = card.canonicalize() else { return Link::Unknown };
    let ports = card.ancestors().filter_map(Port::read);
    let narrowest = ports.reduce(|a, b| Port { speed: a.speed.min(b.speed), lanes: a.lanes.min(b.lanes) });
    narrowest.map_or(Link::Unknown, |port| Link::Pcie(port.bytes_a_nanosecond()))
}

/// The most that one end of a link can do. The current figures are of no use, since an idle GPU slows its link.
struct Port {
    /// In gigatransfers a second.
    speed: f64,
    lanes: u32,
}

impl Port {
    /// The files hold text such as `16.0 GT/s PCIe` and `16`.
    fn read(folder: &Path) -> Option<Self> {
        let text = |name| std::fs::read_to_string(folder.join(name)).ok();
        let speed = text("max_link_speed")?.split_whitespace().next()?.parse().ok()?;
        let lanes = text("max_link_width")?.trim().parse().ok()?;
        (speed >= SLOWEST_GIGATRANSFERS && (1..=32).contains(&lanes)).then_some(Self { speed, lanes })
    }

    fn bytes_a_nanosecond(&self) -> f64 {
        let bits_a_byte = if self.speed < EFFICIENT_GIGATRANSFERS { 10.0 } else { 8.0 };
        self.speed * f64::from(self.lanes) / bits_a_byte
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The link of a card under these ports, which are listed from the host on. The last is the card's own.
    fn link_through(ports: &[(&str, &str)]) -> Link {
        let root = tempfile::tempdir().unwrap();
        let mut folder = root.path().to_owned();
        for (speed, lanes) in ports {
            folder.push("port");
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("max_link_speed"), format!("{speed}\n")).unwrap();
            std::fs::write(folder.join("max_link_width"), format!("{lanes}\n")).unwrap();
        }
        of_folder(&folder)
    }

    #[test]
    fn a_link_is_as_slow_as_its_slowest_port() {
        let card = ("32.0 GT/s PCIe", "16");
        assert_eq!(link_through(&[card]), Link::Pcie(64.0));
        assert_eq!(link_through(&[("8.0 GT/s PCIe", "16"), card]), Link::Pcie(16.0));
        assert_eq!(link_through(&[("32.0 GT/s PCIe", "4"), ("16.0 GT/s PCIe", "16")]), Link::Pcie(8.0));
        assert_eq!(link_through(&[("5 GT/s", "16"), card]), Link::Pcie(8.0));
    }

    #[test]
    fn a_port_that_states_nothing_useful_is_passed_over() {
        assert_eq!(link_through(&[("2.5 GT/s PCIe", "1"), ("16.0 GT/s PCIe", "16")]), Link::Pcie(32.0));
        assert_eq!(link_through(&[("Unknown", "255")]), Link::Unknown);
        assert_eq!(of_address("no such address"), Link::Unknown);
    }
}
