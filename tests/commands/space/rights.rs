//! Users, their passwords and their rights.

use serde_json::json;

use super::{Server, SpaceServer};
use crate::workdir::WorkDir;

const CONFIG: &str = "[space]\nrights = true\nspectators = ['eve']\nlease = '5s'\n";

#[test]
fn a_password_is_the_same_however_its_file_was_saved() {
    let server = SpaceServer::new("s");
    let utf16 = "\u{feff}open sésame\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = ["open sésame", "open sésame\n", "\u{feff}open sésame\r\n \r\n"].map(Vec::from);
    for form in forms.into_iter().chain([utf16]) {
        server.dir.write("password", form);
        server.ok("count s [] --user ann --password-file password");
    }
    server.dir.write("etc/c.toml", "user = 'ann'\npassword_file = 'wrong'");
    server.dir.write("etc/wrong", "open sésame ");
    server.run("count s [] --config etc/c.toml").fails(6, "wrong password for \"ann\"");
    let line = format!("space count s [] --config etc/c.toml --join {}", server.host.addr());
    server.dir.run(&format!("ROOTCAST_PASSWORD_FILE=password {line}")).exits(0);
    server.dir.run(&format!("ROOTCAST_USER=bob {line}")).exits(0);
}

#[test]
fn rights_are_granted_and_revoked() {
    let dir = WorkDir::new();
    dir.write("password", "sesame");
    dir.write("etc/c.toml", format!("{CONFIG}[space.admins]\nboss = '../password'"));
    let server = SpaceServer::at(dir, "s --config etc/c.toml --user root --password-file password");
    server.host.wait_for_note("created the space");
    assert_eq!(server.host.transcript().notes().len(), 3, "two creations, ready, and no warning");
    let by = |user: &str, line: &str| {
        server.run(&format!("{line} --user {user} --password-file password"))
    };
    server.run("count s []").fails(6, "needs a user");
    by("root", "write s [1]").exits(0);
    by("boss", "grant s ann read").fails(4, "no user \"ann\"");
    by("ann", "read s []").fails(6, "lacks the right `read`");
    by("boss", "grant s ann read").exits(0);
    by("ann", "read s []").exits(0);
    for line in ["take s []", "take s [] --wait 1s", "write s [2]", "delete s []", "grants s"] {
        by("ann", line).fails(6, "lacks the right");
    }
    let grants = by("root", "grants s --json").exits(0).json();
    assert!(grants.contains(&json!({"user": "ann", "right": "read"})), "{grants:?}");
    by("root", "revoke s ann read").exits(0);
    for line in ["export s", "watch s []"] {
        by("ann", line).fails(6, "lacks the right");
    }

    let create = format!("create own --host {}", server.host.id());
    by("eve", &create).fails(6, "spectator");
    by("ann", &create).exits(0);
    by("ann", "write own [1]").exits(0);
    by("ann", "read own [] --also s").fails(6, "lacks the right");
}

#[test]
fn an_admin_manages_users_and_a_user_its_own_password() {
    let dir = WorkDir::new();
    ["old", "new", "reset"].iter().for_each(|name| dir.write(name, name));
    let server = SpaceServer::at(dir, "s --user root --password-file old");
    let by = |user: &str, password: &str, line: &str| {
        server.run(&format!("{line} --user {user} --password-file {password}"))
    };
    by("ann", "old", "count s []").exits(0);
    by("ann", "old", "set-password s --new-password-file new").exits(0);
    by("ann", "old", "count s []").fails(6, "wrong password");
    for line in ["users s", "remove-user s root", "set-password s root --new-password-file new"] {
        by("ann", "new", line).fails(6, "admin");
    }
    assert_eq!(
        by("root", "old", "users s --json").exits(0).json(),
        [json!({"user": "ann", "admin": false}), json!({"user": "root", "admin": true})]
    );
    by("root", "old", "set-password s ann --new-password-file reset").exits(0);
    by("ann", "reset", "count s []").exits(0);
    by("root", "old", "remove-user s ann").exits(0);
    by("root", "old", "remove-user s ann").fails(4, "ann");
    assert_eq!(by("root", "old", "users s").exits(0).text(), "USER  ADMIN\nroot  *\n");
}

#[test]
fn rights_without_an_admin_are_warned_of() {
    let dir = WorkDir::new();
    dir.write("c.toml", CONFIG);
    SpaceServer::at(dir, "s --config c.toml")
        .host
        .wait_for_note("warning: rights are on and no admin");
}
