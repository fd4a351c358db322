//! Lab files of leaf and spine fabrics.

/// The ports of a host. Each is on a leaf of its own.
pub const RAILS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Fabric {
    pub leaves: usize,
    /// The hosts' ports on each leaf.
    pub ports: usize,
    pub spines: usize,
    /// The cables from each leaf to each spine.
    pub uplinks: usize,
}

impl Fabric {
    /// 64 hosts, with as many uplinks as ports.
    pub const OF_512: Self = Self { leaves: 16, ports: 32, spines: 8, uplinks: 4 };

    pub const fn one_switch(ports: usize) -> Self {
        Self { leaves: 1, ports, spines: 0, uplinks: 0 }
    }

    /// Each port's leaf, host and rail.
    pub fn places(self) -> impl Iterator<Item = [usize; 3]> {
        (0..self.leaves).flat_map(move |leaf| {
            (0..self.ports).map(move |own| [leaf, leaf / RAILS * self.ports + own, leaf % RAILS])
        })
    }

    /// Those of the ports, which are also their interfaces'.
    pub fn names(self) -> Vec<String> {
        self.places().map(|[_, host, rail]| format!("h{host}p{rail}")).collect()
    }

    /// At 400G, with hosts that cannot be reached.
    pub fn lab(self) -> String {
        self.lab_with(|_| "command = ['false']".into())
    }

    /// `host` gives the keys by which each host is reached.
    pub fn lab_with(self, host: impl Fn(usize) -> String) -> String {
        let cable =
            |near: &str, far: String| format!("[[cable]]\nends = ['{near}', '{far}']\nspeed = '400G'\n");
        let mut text = String::from("format = 1\n");
        for ([leaf, number, rail], name) in self.places().zip(self.names()) {
            if rail == 0 {
                text += &format!("[[host]]\nname = 'h{number}'\n{}\n", host(number));
            }
            text += &format!("[[port]]\nname = '{name}'\nhost = 'h{number}'\ninterface = '{name}'\n");
            text += &cable(&name, format!("leaf{leaf}:Ethernet{}", number % self.ports));
        }
        for leaf in 0..self.leaves {
            text += &format!("[[switch]]\nname = 'leaf{leaf}'\n");
            for link in 0..self.spines * self.uplinks {
                let far = format!(
                    "spine{}:Ethernet{}",
                    link / self.uplinks,
                    leaf * self.uplinks + link % self.uplinks
                );
                text += &cable(&format!("leaf{leaf}:Ethernet{}", self.ports + link), far);
            }
        }
        text + &String::from_iter(
            (0..self.spines).map(|spine| format!("[[switch]]\nname = 'spine{spine}'\n")),
        )
    }
}
