//! A Pod, or the template of one.

use super::node::Node;
use super::path::{FieldPath, Segment};
use super::quantity::Quantity;
use super::view::{FieldError, StringMap, View, ViewResult, map_entries, view};

view! {
    struct PodMetadata<'a> {
        labels: StringMap<'a> = "labels",
        annotations: StringMap<'a> = "annotations",
    }

    struct PodSpec<'a> {
        init_containers: Vec<Container<'a>> = "initContainers",
        containers: Vec<Container<'a>> = "containers",
        ephemeral_containers: Vec<Container<'a>> = "ephemeralContainers",
        security: SecurityContext<'a> = "securityContext",
        volumes: Vec<Volume<'a>> = "volumes",
        host_network: bool = "hostNetwork",
        host_pid: bool = "hostPID",
        host_ipc: bool = "hostIPC",
        host_users: Option<bool> = "hostUsers",
        os: Named<'a> = "os",
        restart_policy: &'a str = "restartPolicy",
        runtime_class: &'a str = "runtimeClassName",
        resources: Resources = "resources",
        affinity: Affinity<'a> = "affinity",
        spread_constraints: Vec<Node<'a>> = "topologySpreadConstraints",
    }

    struct Container<'a> {
        name: &'a str = "name",
        image: &'a str = "image",
        resources: Resources = "resources",
        security: SecurityContext<'a> = "securityContext",
        ports: Vec<Port> = "ports",
        liveness_probe: Option<Handler<'a>> = "livenessProbe",
        readiness_probe: Option<Handler<'a>> = "readinessProbe",
        startup_probe: Option<Handler<'a>> = "startupProbe",
        lifecycle: Lifecycle<'a> = "lifecycle",
        restart_policy: &'a str = "restartPolicy",
    }

    /// The fields of a Pod's and of a container's security context.
    struct SecurityContext<'a> {
        privileged: bool = "privileged",
        allow_privilege_escalation: Option<bool> = "allowPrivilegeEscalation",
        run_as_non_root: Option<bool> = "runAsNonRoot",
        run_as_user: Option<i64> = "runAsUser",
        proc_mount: Option<&'a str> = "procMount",
        capabilities: Capabilities<'a> = "capabilities",
        seccomp: Option<Profile<'a>> = "seccompProfile",
        apparmor: Option<Profile<'a>> = "appArmorProfile",
        selinux: SeLinux<'a> = "seLinuxOptions",
        windows: WindowsOptions = "windowsOptions",
        sysctls: Vec<Named<'a>> = "sysctls",
    }

    struct Capabilities<'a> { add: Vec<&'a str> = "add", drop: Vec<&'a str> = "drop" }
    struct Profile<'a> { kind: &'a str = "type" }
    struct SeLinux<'a> { kind: &'a str = "type", user: &'a str = "user", role: &'a str = "role" }
    struct WindowsOptions { host_process: bool = "hostProcess" }
    struct Named<'a> { name: &'a str = "name" }
    struct Port { host: i64 = "hostPort", container: i64 = "containerPort" }
    struct Handler<'a> { http_get: Target<'a> = "httpGet", tcp_socket: Target<'a> = "tcpSocket" }
    struct Target<'a> { host: &'a str = "host" }
    struct Lifecycle<'a> { post_start: Option<Handler<'a>> = "postStart", pre_stop: Option<Handler<'a>> = "preStop" }
    struct Affinity<'a> { anti: AntiAffinity<'a> = "podAntiAffinity" }

    struct AntiAffinity<'a> {
        required: Vec<Node<'a>> = "requiredDuringSchedulingIgnoredDuringExecution",
        preferred: Vec<Node<'a>> = "preferredDuringSchedulingIgnoredDuringExecution",
    }

    struct Resources { requests: Amounts = "requests", limits: Amounts = "limits" }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComputeResource {
    Cpu,
    Memory,
}

impl ComputeResource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }
}

/// A quantity of CPU and of memory, either of which may be absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amounts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
}

impl Amounts {
    pub fn get(&self, resource: ComputeResource) -> Option<Quantity> {
        match resource {
            ComputeResource::Cpu => self.cpu,
            ComputeResource::Memory => self.memory,
        }
    }

    pub fn set(&mut self, resource: ComputeResource, amount: Option<Quantity>) {
        match resource {
            ComputeResource::Cpu => self.cpu = amount,
            ComputeResource::Memory => self.memory = amount,
        }
    }
}

impl View<'_> for Amounts {
    fn read_value(node: Node) -> ViewResult<Self> {
        let mut amounts = Self::default();
        // `kubectl apply` drops `cpu: null`, as an empty Helm value renders it.
        for entry in map_entries(node)?.iter().filter(|entry| !entry.node.is_null()) {
            let quantity = Quantity::read(entry.node).map_err(|error| error.under_key(entry.key))?;
            match entry.key {
                "cpu" => amounts.cpu = Some(quantity),
                "memory" => amounts.memory = Some(quantity),
                _ => {}
            }
        }
        Ok(amounts)
    }
}

impl Resources {
    /// A limit implies the request, as in the API server.
    pub fn request(&self, resource: ComputeResource) -> Option<Quantity> {
        self.requests.get(resource).or(self.limits.get(resource))
    }
}

#[derive(Debug, Default)]
pub struct Volume<'a> {
    pub name: &'a str,
    node: Node<'a>,
}

impl<'a> Volume<'a> {
    /// Its source with that source's settings. There is none for the default, an emptyDir.
    pub fn sources(&self) -> impl Iterator<Item = (&'a str, Node<'a>)> + use<'a> {
        let sources = self.node.entries().iter().filter(|entry| entry.key != "name" && !entry.node.is_null());
        sources.map(|entry| (entry.key, entry.node))
    }
}

impl<'a> View<'a> for Volume<'a> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        Ok(Self { name: Named::read_value(node)?.name, node })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerType {
    Init,
    Regular,
    Ephemeral,
}

impl ContainerType {
    pub const ALL: [Self; 3] = [Self::Init, Self::Regular, Self::Ephemeral];

    /// The list in a Pod's spec.
    pub fn field(self) -> &'static str {
        match self {
            Self::Init => "initContainers",
            Self::Regular => "containers",
            Self::Ephemeral => "ephemeralContainers",
        }
    }

    /// What stands before "container" in a message.
    pub fn adjective(self) -> &'static str {
        match self {
            Self::Init => "init ",
            Self::Regular => "",
            Self::Ephemeral => "ephemeral ",
        }
    }
}

/// A container, and where it stands in its Pod.
#[derive(Clone, Copy)]
pub struct PodContainer<'p, 'a> {
    pub container_type: ContainerType,
    index: usize,
    pod: &'p Pod<'a>,
    container: &'p Container<'a>,
}

impl<'a> std::ops::Deref for PodContainer<'_, 'a> {
    type Target = Container<'a>;

    fn deref(&self) -> &Container<'a> {
        self.container
    }
}

impl<'p, 'a> PodContainer<'p, 'a> {
    pub fn path(&self, keys: &[&'a str]) -> FieldPath<'a> {
        self.pod.path(&["spec", self.container_type.field()]).index(self.index).keys(keys)
    }

    /// The whole container, for a field that the typed view lacks.
    pub fn node(&self) -> Node<'a> {
        self.pod.spec_node.get(self.container_type.field()).items()[self.index]
    }

    /// An init container that keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.container_type == ContainerType::Init && self.restart_policy == "Always"
    }

    /// Istio fills in this container's image, and whatever else it leaves out, when a Pod is created.
    pub fn is_placeholder(&self) -> bool {
        self.pod.awaits_injection && self.image == "auto" && self.name == "istio-proxy"
    }

    pub fn security(&self) -> &'p SecurityContext<'a> {
        &self.container.security
    }
}

#[derive(Debug)]
pub struct Pod<'a> {
    /// The path of the template in its workload; empty for a Pod itself.
    base: FieldPath<'a>,
    pub metadata: PodMetadata<'a>,
    pub spec: PodSpec<'a>,
    /// The whole spec, for telling whether an update changes it.
    pub spec_node: Node<'a>,
    /// True for a template, and for a Pod that is only predicted from one.
    pub awaits_injection: bool,
}

impl<'a> Pod<'a> {
    /// `None` where the workload has no template, as a Rollout with a `workloadRef` has none.
    pub fn read(object: Node<'a>, base: FieldPath<'a>) -> ViewResult<Option<Box<Self>>> {
        let mut template = object;
        for (depth, segment) in base.segments().iter().enumerate() {
            let Segment::Key(key) = segment else { continue };
            template = template.get(key);
            if template.is_null() {
                return Ok(None);
            }
            map_entries(template)
                .map_err(|error| error.under(&FieldPath::from_segments(&base.segments()[..=depth])))?;
        }
        let in_template = |error: Box<FieldError>| error.under(&base);
        let metadata = View::read_field(template, "metadata").map_err(in_template)?;
        let spec = View::read_field(template, "spec").map_err(in_template)?;
        let awaits_injection = !base.is_root();
        Ok(Some(Box::new(Self { base, metadata, spec, spec_node: template.get("spec"), awaits_injection })))
    }

    pub fn is_template(&self) -> bool {
        !self.base.is_root()
    }

    pub fn path(&self, keys: &[&'a str]) -> FieldPath<'a> {
        self.base.join(keys)
    }

    /// The same field in a Pod made from this template. `None` for a field outside it.
    pub fn relative<'p>(&self, path: &FieldPath<'p>) -> Option<FieldPath<'p>> {
        path.strip_prefix(&self.base)
    }

    /// Init, regular and ephemeral containers, in that order.
    pub fn containers(&self) -> impl Iterator<Item = PodContainer<'_, 'a>> {
        let lists = [
            (ContainerType::Init, &self.spec.init_containers),
            (ContainerType::Regular, &self.spec.containers),
            (ContainerType::Ephemeral, &self.spec.ephemeral_containers),
        ];
        lists.into_iter().flat_map(move |(container_type, list)| {
            list.iter().enumerate().map(move |(index, container)| PodContainer {
                container_type,
                index,
                pod: self,
                container,
            })
        })
    }

    /// All but Istio's placeholder, whose image is not known yet.
    pub fn containers_with_known_image(&self) -> impl Iterator<Item = PodContainer<'_, 'a>> {
        self.containers().filter(|container| !container.is_placeholder())
    }

    /// Those that take a share of the node. `kubectl debug` adds containers that do not.
    pub fn containers_with_resources(&self) -> impl Iterator<Item = PodContainer<'_, 'a>> {
        self.containers().filter(|container| container.container_type != ContainerType::Ephemeral)
    }

    /// Those that best practices are about: not Istio's placeholder, and not those that `kubectl debug` adds.
    pub fn app_and_init_containers(&self) -> impl Iterator<Item = PodContainer<'_, 'a>> {
        self.containers_with_known_image().filter(|container| container.container_type != ContainerType::Ephemeral)
    }

    /// Whether the spec has a value at `path`, which starts at the object's root. Anything outside the spec counts.
    pub fn sets(&self, path: &FieldPath) -> bool {
        path.strip_prefix(&self.path(&["spec"])).is_none_or(|in_spec| !self.spec_node.at(&in_spec).is_null())
    }

    pub fn is_spread(&self) -> bool {
        let anti = &self.spec.affinity.anti;
        !(anti.required.is_empty() && anti.preferred.is_empty() && self.spec.spread_constraints.is_empty())
    }
}
