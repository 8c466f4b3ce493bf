//! Pod: a Task in the shape that Kubernetes tools know.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Condition, DISK, Resources, Task, TaskState, TaskStatus, Time, display::display_by_name, resource::kind,
};

kind! {
    /// A read-only view of the Task of the same name, for tools that know only Kubernetes.
    Pod {
        api_version: "v1",
        plural: "pods",
        namespaced: true,
        names: Subdomain,
        /// What runs, and where.
        spec: PodSpec,
        /// How far the Task has come, and how it ended.
        status: PodStatus,
        validate: |_, _| {},
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSpec {
    /// The name of the Agent that runs it.
    pub node_name: String,
    /// Always Never, since each attempt is a Task of its own.
    pub restart_policy: String,
    /// Always true, since tasks use their machine's network.
    pub host_network: bool,
    /// Exactly one, which stands for the task even if that is a process on the host.
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Container {
    /// Always `task`.
    pub name: String,
    /// The image. Empty for a process, and for a Task of an earlier run.
    pub image: String,
    /// What the Task holds on its agent.
    pub resources: ContainerResources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContainerResources {
    /// The amounts that are reserved, with `disk` as `ephemeral-storage`.
    pub requests: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PodStatus {
    /// The Task's state: Pending for Staging, and Failed for Killed and Lost too.
    pub phase: PodPhase,
    /// Whether it is scheduled, which it always is, and whether it is ready.
    pub conditions: Vec<Condition>,
    /// The address of its agent's machine, if that is not a name.
    #[serde(rename = "podIP", skip_serializing_if = "String::is_empty")]
    pub pod_ip: String,
    /// When the Task was placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// The state of its one container.
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}
display_by_name!(PodPhase);

impl From<TaskState> for PodPhase {
    fn from(state: TaskState) -> Self {
        match state {
            TaskState::Staging => Self::Pending,
            TaskState::Running => Self::Running,
            TaskState::Succeeded => Self::Succeeded,
            TaskState::Failed | TaskState::Killed | TaskState::Lost => Self::Failed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContainerStatus {
    /// Always `task`.
    pub name: String,
    /// Whether it is running and passes its health check, if it has one.
    pub ready: bool,
    /// Always 0, since each attempt is a Task of its own.
    pub restart_count: u32,
    /// The image, as in `spec`.
    pub image: String,
    /// The digest that the image was resolved to.
    #[serde(rename = "imageID")]
    pub image_id: String,
    /// Exactly one of `waiting`, `running` and `terminated`.
    pub state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ContainerState {
    /// Present until the command has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<StateDetails>,
    /// Present while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<StateDetails>,
    /// Present once the Task has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminated: Option<StateDetails>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct StateDetails {
    /// Staging while it waits, and the last link of the Task's chain once it has ended.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The whole chain, with its messages.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The code that the command exited with, or -1 if the Task ended without one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// When the command started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the Task ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

impl Pod {
    /// The name of every Pod's one container.
    pub const CONTAINER: &str = "task";

    pub fn of(Task { metadata, spec, status, .. }: Task, image: String) -> Self {
        let placed = metadata.creation_timestamp.unwrap_or_default();
        let changed = status.finished_at.or(status.started_at).map_or(placed, |at| Time::whole_seconds(at.0));
        let facts = [("PodScheduled", true, placed), ("Ready", status.ready, changed)];
        let conditions = facts.map(|(kind, holds, last_transition_time)| Condition {
            kind: kind.into(),
            status: holds.into(),
            last_transition_time,
            ..Condition::default()
        });
        let resources = ContainerResources { requests: with_kubernetes_names(spec.resources) };
        let containers = vec![Container { name: Self::CONTAINER.into(), image: image.clone(), resources }];
        let spec =
            PodSpec { node_name: spec.agent, restart_policy: "Never".into(), host_network: true, containers };

        let mut pod = Self::new(metadata, spec);
        pod.status = PodStatus {
            phase: status.state.into(),
            conditions: conditions.into(),
            pod_ip: status.address.parse::<std::net::IpAddr>().map(|ip| ip.to_string()).unwrap_or_default(),
            start_time: Some(placed),
            container_statuses: vec![ContainerStatus {
                name: Self::CONTAINER.into(),
                ready: status.ready,
                restart_count: 0,
                image,
                state: ContainerState::of(&status),
                image_id: status.image_digest,
            }],
        };
        pod
    }
}

impl ContainerState {
    fn of(status: &TaskStatus) -> Self {
        let mut state = Self::default();
        let started_at = status.started_at.map(|at| Time::whole_seconds(at.0));
        let mut details = StateDetails { started_at, ..StateDetails::default() };
        match status.state {
            TaskState::Staging => {
                state.waiting = Some(StateDetails { reason: status.state.to_string(), ..details })
            }
            TaskState::Running => state.running = Some(details),
            _ => {
                details.reason =
                    status.reasons.last().map(|link| link.reason.to_string()).unwrap_or_default();
                details.message = status.reasons.in_full();
                details.exit_code = Some(status.exit_code.unwrap_or(-1));
                details.finished_at = status.finished_at.map(|at| Time::whole_seconds(at.0));
                state.terminated = Some(details);
            }
        }
        state
    }
}

pub(super) fn with_kubernetes_names(mut resources: Resources) -> Resources {
    let disk = resources.0.remove(DISK);
    resources.0.extend(disk.map(|amount| ("ephemeral-storage".into(), amount)));
    resources
}
