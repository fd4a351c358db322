//! Finds the two ends of each cable from what LLDP agents say.

use rocecheck_devices::snapshot::Directory;

use super::fabric::Fabric;

/// Gives each port its peer. It is enough that one of the two has heard the other.
pub fn connect(fabric: &mut Fabric<'_>) {
    let mut directory = Directory::default();
    for (index, port) in fabric.ports.iter().enumerate() {
        directory.add(fabric.nodes[port.node].after, port.after, index);
    }
    for index in 0..fabric.ports.len() {
        // A port in a storm may have stopped hearing its neighbour.
        let port = &fabric.ports[index];
        let heard = port
            .after
            .neighbours
            .iter()
            .chain(&port.before.neighbours)
            .find_map(|heard| directory.find(heard));
        if let (None, Some(peer)) = (port.peer, heard)
            && peer != index
            && fabric.ports[peer].peer.is_none()
        {
            (fabric.ports[index].peer, fabric.ports[peer].peer) = (Some(peer), Some(index));
        }
    }
}
