//! A real pseudo-terminal, 80 columns wide, through tmux.

use super::{Folder, eventually, program};

pub struct Terminal(Folder);

impl Terminal {
    /// Runs `command`, then prints `exit=CODE`, and `tty=same` if the terminal's modes are as they were.
    pub fn run(command: &str) -> Self {
        program("tmux");
        let terminal = Self(Folder::new());
        let check = r#"[ "$(stty -g)" = "$modes" ] && echo tty=same"#;
        let script = format!(
            "trap : INT\nmodes=$(stty -g)\ncd {}\n{command}\ncode=$?\n{check}\necho exit=$code\nsleep 300",
            super::repository().display()
        );
        let script = terminal.0.write("script", script);
        terminal.tmux(&format!("new-session -d -x 80 -y 50 bash {script}"));
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.sh(&format!("tmux -u -f /dev/null -S socket {arguments}")).ok().out
    }

    /// Everything so far, with wrapped lines joined.
    pub fn screen(&self) -> String {
        self.tmux("capture-pane -p -J -S -")
    }

    pub fn screen_with_colours(&self) -> String {
        self.tmux("capture-pane -p -J -e -S -")
    }

    #[track_caller]
    pub fn expect(&self, text: &str) -> &Self {
        eventually(text, || self.screen().contains(text) || self.screen().contains("exit="));
        assert!(self.screen().contains(text), "expected {text:?}\n{}", self.screen());
        self
    }

    pub fn press(&self, keys: &str) -> &Self {
        // A prompt draws itself a moment before it reads keys.
        std::thread::sleep(std::time::Duration::from_millis(300));
        self.tmux(&format!("send-keys {keys}"));
        self
    }

    pub fn shows_cursor(&self) -> bool {
        self.tmux("display-message -p '#{cursor_flag}'").trim() == "1"
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.sh("tmux -S socket kill-server");
    }
}
