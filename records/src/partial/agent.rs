//! Parts of an Agent.

use crds::Condition;
use serde::Deserialize;

use crate::decode;

/// The part of the status that tells whether it is ready.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentConditions {
    pub conditions: Vec<Condition>,
}

/// `status.incarnation`, if that much of the Agent can be read.
pub fn agent_incarnation<'a>(key: &str, value: &'a [u8]) -> Option<&'a str> {
    #[derive(Deserialize)]
    struct Agent<'a> {
        #[serde(borrow)]
        status: Status<'a>,
    }

    #[derive(Deserialize)]
    struct Status<'a> {
        #[serde(default)]
        incarnation: &'a str,
    }
    decode::<Agent>(key, value).map(|agent| agent.status.incarnation)
}
