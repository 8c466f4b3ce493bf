//! A Pod's first container, as a task.

use std::collections::HashSet;

use crds::{CPU, DISK, MEMORY, NameRule, Quantity};
use serde_json::{Map, Value, json};

use super::{seconds, source::Source};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// `pod` is where the PodSpec is.
pub fn template(source: &mut Source, pod: &str, is_indexed: bool) -> Value {
    let container = &format!("{pod}/containers/0");
    let at = |field: &str| format!("{container}/{field}");
    // With one container, its name says nothing.
    source.consume(&at("name"));
    let env_from: Vec<Value> = source.take(&at("envFrom")).unwrap_or_default();
    let declared = source.items(&at("env"));
    let mut variables = Variables {
        names: declared.iter().filter_map(|at| source.peek(at)["name"].as_str().map(String::from)).collect(),
        has_unlisted: !env_from.is_empty(),
    };
    let index = (is_indexed && variables.names.insert(INDEX_VARIABLE.into()))
        .then(|| json!({"name": INDEX_VARIABLE, "value": "$(MUSTER_INSTANCE)"}));
    let env: Vec<_> =
        index.into_iter().chain(declared.iter().filter_map(|at| variable(source, at, &variables))).collect();
    let [command, args] = ["command", "args"].map(|field| {
        let words = source.take::<Vec<String>>(&at(field)).unwrap_or_default();
        words.iter().map(|word| variables.unescaped(word)).collect::<Vec<_>>()
    });
    let mounts: Vec<_> =
        source.items(&at("volumeMounts")).iter().filter_map(|at| mount(source, pod, at)).collect();
    let ports: Vec<_> = source.items(&at("ports")).iter().filter_map(|at| port(source, at)).collect();
    json!({
        "image": source.take::<String>(&at("image")),
        "imagePullSecret": source.take::<String>(&format!("{pod}/imagePullSecrets/0/name")),
        "command": command,
        "args": args,
        "workingDir": source.take::<String>(&at("workingDir")),
        "user": user(source, pod, container),
        "env": env,
        "envFrom": env_from,
        "mounts": mounts,
        "resources": resources(source, &at("resources")),
        "ports": ports,
        "timeout": seconds(source, &format!("{pod}/activeDeadlineSeconds")),
        "stopGracePeriod": seconds(source, &format!("{pod}/terminationGracePeriodSeconds")),
        "healthCheck": health_check(source, &at("livenessProbe"), &ports),
    })
}

struct Variables {
    names: HashSet<String>,
    /// Whether `envFrom` brings more.
    has_unlisted: bool,
}

impl Variables {
    /// Kubernetes reads every `$$` as `$`. Muster does that only before `(NAME)` of a variable.
    fn unescaped(&self, text: &str) -> String {
        let mut pieces = text.split("$$");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |done, piece| {
            let name = piece.strip_prefix('(').and_then(|rest| rest.split_once(')')).map(|(name, _)| name);
            let looks_like_one =
                |name: &str| name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_');
            let is_variable = name
                .is_some_and(|name| self.names.contains(name) || (self.has_unlisted && looks_like_one(name)));
            done + if is_variable { "$$" } else { "$" } + piece
        })
    }
}

fn variable(source: &mut Source, at: &str, variables: &Variables) -> Option<Value> {
    let given = source.peek(at).clone();
    let from = &given["valueFrom"];
    let value = match from["fieldRef"]["fieldPath"].as_str() {
        _ if from.is_null() && given["value"].is_null() => None,
        _ if from.is_null() => Some(variables.unescaped(given["value"].as_str()?)),
        Some(path) => Some(format!("$({})", own_variable(path)?)),
        None => from.get("configMapKeyRef").or(from.get("secretKeyRef")).map(|_| None)?,
    };
    ["name", "value", "valueFrom"].iter().for_each(|field| source.consume(&format!("{at}/{field}")));
    Some(json!({"name": given["name"], "value": value, "valueFrom": value.is_none().then_some(from)}))
}

/// What Muster sets in place of a field of the Pod.
fn own_variable(field_path: &str) -> Option<&'static str> {
    let key = ["metadata.labels['", "metadata.annotations['"]
        .iter()
        .find_map(|map| field_path.strip_prefix(map)?.strip_suffix("']"));
    match key.unwrap_or(field_path) {
        "metadata.name" => Some("MUSTER_TASK"),
        "metadata.namespace" => Some("MUSTER_NAMESPACE"),
        "spec.nodeName" => Some("MUSTER_AGENT"),
        "job-name" | "batch.kubernetes.io/job-name" => Some("MUSTER_JOB"),
        "batch.kubernetes.io/job-completion-index" => Some("MUSTER_INSTANCE"),
        _ => None,
    }
}

/// The container's settings win over the Pod's.
fn user(source: &mut Source, pod: &str, container: &str) -> Option<String> {
    let mut id = |field| {
        let [inner, outer] =
            [container, pod].map(|at| source.take::<u32>(&format!("{at}/securityContext/{field}")));
        inner.or(outer)
    };
    let user = id("runAsUser")?;
    Some(id("runAsGroup").map_or_else(|| user.to_string(), |group| format!("{user}:{group}")))
}

/// Muster has one amount: a reservation, which for memory and disk is also the limit.
fn resources(source: &mut Source, at: &str) -> Map<String, Value> {
    let mut amounts = Map::new();
    for (key, pointer) in
        [source.keys(&format!("{at}/requests")), source.keys(&format!("{at}/limits"))].concat()
    {
        let name = if key == "ephemeral-storage" { DISK } else { &key };
        let Some(escaped) =
            pointer.rsplit('/').next().filter(|_| [CPU, MEMORY, DISK].contains(&name) || name.contains('/'))
        else {
            continue;
        };
        let request_at = &format!("{at}/requests/{escaped}");
        let limit_at = &format!("{at}/limits/{escaped}");
        // Zero means that nothing is asked for.
        let [request, limit] =
            [request_at, limit_at].map(|at| source.take::<Quantity>(at).filter(|it| it.millis() > 0));
        let amount = match (request, limit) {
            (request, Some(limit)) if name == CPU => {
                source.note(
                    limit_at,
                    "cpu is a share, and the task may use more while the machine has some to spare",
                );
                request.unwrap_or(limit)
            }
            (Some(request), Some(limit)) if request != limit => {
                source.note(request_at, format!("the whole limit of {limit} is reserved, not {request}"));
                limit
            }
            (Some(request), None) if [MEMORY, DISK].contains(&name) => {
                source.note(request_at, format!("{request} is now also the limit"));
                request
            }
            (_, Some(amount)) | (Some(amount), None) => amount,
            (None, None) => continue,
        };
        amounts.insert(name.into(), json!(amount));
    }
    amounts
}

/// Only whole volumes carry over. A part of one, mounted whole, would hide or expose other files.
fn mount(source: &mut Source, pod: &str, at: &str) -> Option<Value> {
    let given = source.peek(at).clone();
    let volume = source
        .items(&format!("{pod}/volumes"))
        .into_iter()
        .find(|it| source.peek(it)["name"] == given["name"])?;
    let mut forms = [("configMap", "name"), ("secret", "secretName"), ("hostPath", "path")].into_iter();
    let (form, field) = forms.find(|(form, field)| source.peek(&volume)[form][field].is_string())?;
    let origin = source.peek(&volume)[form].clone();
    if !(given["subPath"].is_null() && given["subPathExpr"].is_null() && origin["items"].is_null()) {
        return None;
    }
    ["name", "mountPath", "readOnly"].iter().for_each(|field| source.consume(&format!("{at}/{field}")));
    source.consume(&format!("{volume}/name"));
    source.consume(&format!("{volume}/{form}/{field}"));
    if form == "hostPath" {
        source.note(at, "agents must be started with an --allow-host-path that covers this");
    }
    let read_only = (form == "hostPath" && given["readOnly"] == true).then_some(true);
    Some(json!({"mountPath": given["mountPath"], form: origin[field], "readOnly": read_only}))
}

fn port(source: &mut Source, at: &str) -> Option<Value> {
    let number: u16 = source.take(&format!("{at}/containerPort"))?;
    let name = source.take::<String>(&format!("{at}/name")).filter(|name| NameRule::Port.check(name).is_ok());
    source.consume(&format!("{at}/protocol"));
    source.note(at, "tasks use their machine's network, so an agent runs only one that has this port");
    Some(json!({"name": name.unwrap_or_else(|| format!("port-{number}")), "port": number}))
}

fn health_check(source: &mut Source, at: &str, ports: &[Value]) -> Option<Value> {
    let mut port_of = |form: &str| {
        let pointer = format!("{at}/{form}/port");
        let given = source.peek(&pointer);
        let port = ports.iter().find(|port| port["name"] == *given || port["port"] == *given)?;
        source.consume(&pointer);
        Some(&port["name"])
    };
    let mut check = match (port_of("httpGet"), port_of("tcpSocket")) {
        (Some(port), _) => {
            json!({"http": {"port": port, "path": source.take::<String>(&format!("{at}/httpGet/path"))}})
        }
        (_, Some(port)) => json!({"tcp": {"port": port}}),
        _ => json!({"command": source.take::<Vec<String>>(&format!("{at}/exec/command"))?}),
    };
    check["interval"] = seconds(source, &format!("{at}/periodSeconds")).into();
    check["failures"] = source.take::<u32>(&format!("{at}/failureThreshold")).into();
    check["startPeriod"] = seconds(source, &format!("{at}/initialDelaySeconds")).into();
    Some(check)
}
