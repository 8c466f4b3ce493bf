//! The ports that a task listens on.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Findings, NameRule, Problem, TaskTemplate};

/// A port on the agent's machine, which no other task there is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Port {
    /// The task finds the number in `MUSTER_PORT_<NAME>`.
    pub name: String,
    /// The number. When absent, a free one from 20000 to 32767.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
}

impl TaskTemplate {
    pub(super) fn validate_ports(&self, findings: &mut Findings) {
        let mut names = HashSet::new();
        let mut numbers = HashSet::new();
        for (index, Port { name, port }) in self.ports.iter().enumerate() {
            let findings = &mut findings.at("ports").item(index);
            findings.at("name").name(NameRule::Port, name);
            if !names.insert(name) {
                findings.at("name").add(Problem::Duplicate(name.chars().take(80).collect()));
            }
            if let Some(number) = port.filter(|number| !numbers.insert(*number)) {
                findings.at("port").add(Problem::Duplicate(number.to_string()));
            }
        }
    }
}
