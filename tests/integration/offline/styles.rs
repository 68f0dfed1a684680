//! Random values in random YAML styles, with real kubectl as the oracle.

use super::reading::{kubectl_reads, we_read};
use crate::support::run::dry_run;
use crate::support::{Random, program};

const WORDS: [&str; 44] = [
    "yes",
    "No",
    "on",
    "OFF",
    "y",
    "N",
    "yEs",
    "true",
    "TRUE",
    "tRUE",
    "null",
    "~",
    "0",
    "00",
    "0644",
    "089",
    "0x1f",
    "0o7",
    "0b1",
    "1_0",
    "-1",
    "+1",
    "1.0",
    "1.50",
    ".5",
    "1e3",
    "1E-2",
    "5.",
    "500m",
    "1.5Gi",
    "1:30",
    "2027-06-30",
    "2027-06-30T12:00:00Z",
    "a b",
    "a#b",
    "a:b",
    "é日本",
    "=",
    "-a",
    "a'b",
    "a\"b",
    "0x",
    "1_",
    "+.5",
];
const QUOTED_ONLY: [&str; 13] =
    ["\ta\nb\n", "", " a ", "a: b", "a #b", "*a", "&a", "- a", "<<", "---", "[a]", "a\nb", "a\n\n b\n"];
const KEYS: [&str; 10] = ["a", "b", "privileged", "on", "n", "010", "1.5", "a b", "é", "a/b.c"];

struct Writer {
    random: Random,
    /// Anchors on maps that are complete, so that an alias never contains itself.
    anchors: Vec<String>,
    anchor_count: usize,
}

impl Writer {
    fn scalar(&mut self) -> String {
        let (word, any) = (self.random.pick(&WORDS), self.random.pick(&[&WORDS[..], &QUOTED_ONLY].concat()));
        match self.random.below(8) {
            0 => format!("'{}'", any.replace('\'', "''").replace('\n', " ")),
            1 => format!("{any:?}"),
            2 => format!("!!str {word}"),
            _ => word.into(),
        }
    }

    /// A key and its value. A map's keys differ, because kubectl picks at random between `on` and `"true"`.
    fn entries(&mut self, mut value: impl FnMut(&mut Self) -> String) -> Vec<String> {
        let first = self.random.below(KEYS.len());
        let entry = |index: usize| match self.random.below(7) {
            0 if !self.anchors.is_empty() => format!("<<: *{}", self.random.pick(&self.anchors)),
            _ => format!("{}:{}", KEYS[(first + index) % KEYS.len()], value(self)),
        };
        (0..1 + first % 4).map(entry).collect()
    }

    fn anchored(&mut self, map: impl FnOnce(&mut Self) -> String) -> String {
        self.anchor_count += 1;
        let name = format!("m{}", self.anchor_count);
        let text = map(self);
        if !self.random.one_in(3) {
            return text;
        }
        self.anchors.push(name.clone());
        format!(" &{name}{text}")
    }

    /// Every value starts with the white space that follows its key or dash.
    fn flow(&mut self, depth: usize, margin: usize) -> String {
        let separator = if self.random.one_in(4) { format!(",\n{}", " ".repeat(margin + 1)) } else { ", ".into() };
        match self.random.below(if depth == 0 { 1 } else { 5 }) {
            1 => format!(
                " [{}]",
                (0..self.random.below(4)).map(|_| self.flow(depth - 1, margin)).collect::<Vec<_>>().join(&separator)
            ),
            2 => self.anchored(|this| {
                format!(" {{{}}}", this.entries(|this| this.flow(depth - 1, margin)).join(&separator))
            }),
            3 if !self.anchors.is_empty() => format!(" *{} ", self.random.pick(&self.anchors)),
            _ => format!(" {}", self.scalar()),
        }
    }

    fn block(&mut self, depth: usize, margin: usize) -> String {
        let inner = margin + 1 + self.random.below(4);
        let line = format!("{}\n{}", self.random.pick(&["", "", "  ", " # note", "\n", "\n# note"]), " ".repeat(inner));
        match self.random.below(if depth == 0 { 3 } else { 7 }) {
            0 => {
                let header = self.random.pick(&["|", "|-", "|+", ">", ">-"]);
                let lines = ["one", self.random.pick(&["two", "", "  more", "# text", "--- x"]), "three"];
                format!(" {header}{}", lines.map(|text| format!("\n{}{text}", " ".repeat(inner))).concat())
                    + "\n"
                    + &" ".repeat(margin)
                    + "#"
            }
            1 if self.random.one_in(4) => String::new(),
            1 | 2 => self.flow(depth, margin),
            3 | 4 => {
                (0..1 + self.random.below(3)).map(|_| format!("{line}-{}", self.block(depth - 1, inner))).collect()
            }
            _ => self.anchored(|this| {
                this.entries(|this| this.block(depth - 1, inner)).iter().map(|entry| format!("{line}{entry}")).collect()
            }),
        }
    }
}

fn documents(seed: u64) -> Vec<String> {
    let mut writer = Writer { random: Random(seed), anchors: Vec::new(), anchor_count: 0 };
    let document = |index: usize| {
        writer.anchors.clear();
        let text = format!(
            "apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: t{index}}}\nvalue:{}\n",
            writer.block(4, 0)
        );
        if writer.random.one_in(5) { text.replace('\n', "\r\n") } else { text }
    };
    (0..500).map(document).collect()
}

#[test]
#[ignore = "needs kubectl"]
fn we_read_what_kubectl_reads_and_it_reads_back_what_we_print() {
    program("kubectl");
    for seed in [1, 2] {
        let documents = documents(seed);
        let stream = documents.join("---\n");
        let (theirs, ours) = (kubectl_reads(&stream).ok().objects(), we_read(stream.as_bytes()).unwrap());
        let printed = kubectl_reads(dry_run(&stream, "-o manifests").ok().out).ok().objects();
        assert_eq!([theirs.len(), ours.len(), printed.len()], [documents.len(); 3]);
        for (index, document) in documents.iter().enumerate() {
            assert_eq!(ours[index], theirs[index], "read:\n{document}");
            assert_eq!(printed[index], theirs[index], "printed:\n{document}");
        }
    }
}
