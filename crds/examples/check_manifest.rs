fn main() {
    let manifest = serde_json::json!({
        "apiVersion": "muster.dev/v1",
        "kind": "Job",
        "metadata": {"name": "hello"},
        "spec": {"task": {"command": ["echo", "hello"]}},
    });
    let checked = muster_crds::check::<muster_crds::Job>(manifest, muster_crds::UnknownFields::Refuse);
    assert_eq!(checked.map(|it| it.object.spec.instances).ok(), Some(1));
}
