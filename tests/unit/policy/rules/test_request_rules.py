"""The rules of a credential, and those of the presets."""

import subprocess
import sys

import pytest
import yaml
from msgspec.structs import replace
from policy_layers import Layers, http
from world import REPOSITORY

from shellguard.policy.files.credentials import presets
from shellguard.policy.rules.request_globs import RequestGlob, exact_text
from shellguard.policy.rules.requests import RequestJudge

FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def judge_of(tmp_path):
    layers = Layers(tmp_path)

    def load(name="pay", **fields):
        fields |= {"from": {"env": "A"}, "hosts": ["api.test"]}
        return RequestJudge(name, layers.write(yaml.safe_dump({"credentials": {name: fields}})).credentials[name])

    return load


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    policy = Layers(tmp_path_factory.mktemp("presets")).write(yaml.safe_dump({"credentials": dict.fromkeys(presets())}))
    return {name: RequestJudge(name, credential) for name, credential in policy.credentials.items()}


def wrong(judge, **lines_by_verdict):
    """The lines that get another verdict than they are listed under."""
    found = {
        line: (verdict, judge.request(http(line)).verdict)
        for verdict, lines in lines_by_verdict.items()
        for line in lines
    }
    return {line: actual for line, (expected, actual) in found.items() if actual != expected}


def test_without_rules_everything_but_trace_passes(judge_of):
    denied = ["TRACE /", "trace /", "TRACK /", "POST /?_method=trace"]
    assert wrong(judge_of(), allow=["GET /", "DELETE /a/../b"], deny=denied) == {}
    assert wrong(judge_of(allow=["TRACE *", "* *"]), deny=denied) == {}


def test_which_rule_wins(judge_of):
    judge = judge_of(
        allow=["GET /v1/*", "GET /admin/status", "POST /v1/both", "GET /users/*"],
        ask=["POST /v1/*", "POST /v1/both", "GET /admin/logs"],
        deny=["* /admin/*", "* /v1/keys*", "GET /users/{name}"],
    )
    assert wrong(
        judge,
        allow=["GET /v1/a/b?c=d", "HEAD /v1/a", "GET /admin/status", "GET /admin/status/", "GET /users/a/b"],
        ask=["POST /v1/a", "POST /v1/both", "GET /admin/logs"],
        deny=["PUT /v1/a", "GET /v2", "GET /v1", "GET /admin", "POST /admin/status", "GET /v1/keys", "POST /v1/keys",
              "GET /users/a", "GET /admin/STATUS", "GET /admin/LOGS", "POST /V1/a"],
    ) == {}  # fmt: skip


def test_a_ruling_names_its_rule(judge_of):
    judge = judge_of(allow=["GET *"], deny=[{"match": "* /keys", "reason": "Keys.", "instead": "Use /v1."}])
    listed, unlisted = judge.request(http("GET /keys")), judge.request(http("PUT /a"))
    assert (listed.rule, listed.instead, listed.origin.rpartition("/")[2]) == (
        "credentials.pay.deny",
        "Use /v1.",
        "policy.yaml:6",
    )
    assert "GET /keys" in listed.reason and "Keys." in listed.reason
    assert unlisted.rule == "credentials.pay.allow" and "PUT /a" in unlisted.reason and unlisted.instead


SPELLINGS = [
    "/v1/keys/", "/v1/%6beys", "/v1/%256beys", "/V1/Keys", "//v1///keys", "/v1\\keys", "/v1%5Ckeys", "/v1%2fkeys",
    "/v1%252Fkeys", "/v1;a/keys;b=c", "/v1/keys%3Bb", "/v1/keys#a", "/v1/keys%00a", "/v1/keys%3Fa", "/v1/./keys",
    "/v1/a/../keys", "/v1/a/%2e%2E/keys", "/v1/a/..;/keys", "/v1/a%2F..%2Fkeys", "/v1/a\\..\\keys", "/v1/;a/keys",
    "/v1/%" + "25" * 100 + "6beys",
]  # fmt: skip


@pytest.mark.parametrize("allow", [[], ["GET *"]])
def test_no_spelling_slips_past_a_denial(judge_of, allow):
    judge = judge_of(allow=allow, deny=["GET /v1/keys"])
    near = ["GET /v1/keys2", "GET /v1/a...b", "GET /v1/100%25", "GET /v1/%ff%", "GET /v1/a?b=/v1/keys"]
    assert wrong(judge, deny=[f"GET {path}" for path in SPELLINGS] + ["HEAD /v1/keys"], allow=near) == {}
    assert judge.request(http("GET /a", x_original_url="/v1/keys?a")).verdict == "deny"


def test_no_spelling_slips_into_a_permission(judge_of):
    judge = judge_of(allow=["GET /public/*", "GET /a/*.json", "GET /p/{id}/notes", "GET /caf%C3%A9"])
    denied = ["GET /public/../a", "GET /public/%252e%252e/a", "GET /PUBLIC/a", "GET /a/key;.json", "GET /a/key%00.json"]
    allowed = ["GET /p/a%2Fb/notes", "GET /%70ublic/a", "GET /public//a", "GET /caf%c3%a9"]
    assert wrong(judge, deny=[*denied, "GET /p/a/b/notes", "GET /p/a\\b/notes"], allow=allowed) == {}


@pytest.mark.parametrize(
    "request_",
    [
        http("delete /a"),
        http("POST /a", x_http_method_override="delete"),
        http("POST /a", x_http_method="POST, DELETE"),
        http("POST /a", x_method_override="DELETE"),
        http("POST /a?b=c;%5Fmethod=DELETE"),
        http("POST /a", b"b=c&_method=delete", content_type=FORM),
        http("POST /a", b"_method=DELETE", content_type=""),
        http("POST /a", b'--x\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE\r\n--x--', content_type="multipart/form-data; boundary=x"),
    ],
)  # fmt: skip
def test_a_method_cannot_be_overridden(judge_of, request_):
    for judge in (judge_of(allow=["POST /a"]), judge_of(deny=["DELETE *"])):
        assert (judge.request(request_).verdict, judge.request(http("POST /a")).verdict) == ("deny", "allow")


def test_a_long_form_asks_only_where_a_rule_stops_another_method(judge_of):
    judge = judge_of(allow=["POST *"], deny=["DELETE /a"])
    assert [judge.request(http(f"POST {path}", None, content_type=FORM)).verdict for path in ("/a", "/b")] == [
        "ask",
        "allow",
    ]


def test_a_body_that_does_not_matter_is_not_waited_for(judge_of, preset):
    for judge, request in (
        (judge_of(), http("POST /a", content_type=FORM)),
        (judge_of(allow=["POST /a"]), http("POST /a")),
        (preset["github"], http("POST /o/r.git/git-upload-pack")),
        (preset["openai"], http("POST /v1/files", content_type="multipart/form-data")),
    ):
        assert judge.request(replace(request, body=pytest.fail)).verdict == "allow"


@pytest.mark.parametrize("prefix", ["", "/api/v3"])
def test_github(preset, prefix):
    lines = {
        "allow": ["GET /user", "GET /repos/o/r/pulls?state=open", "POST /repos/o/r/pulls", "POST /repos/o/r/issues/1/comments"],
        "ask": ["PUT /repos/o/r/pulls/1/merge", "DELETE /repos/o/r", "PATCH /repos/o/r", "POST /repos/o/r/issues",
                "POST /repos/o/r/pulls/1/reviews", "POST /repos/o/r/git/refs/heads/pulls", "POST /gists", "POST /user/keys",
                "POST /app/installations/1/access_tokens", "GET /copilot_internal/v2/token",
                "GET /repos/o/r/secret-scanning/alerts", "GET /repositories/1/secret-scanning/alerts/2"],
    }  # fmt: skip
    assert (
        wrong(preset["github"], **{key: [each.replace(" ", f" {prefix}") for each in lines[key]] for key in lines})
        == {}
    )


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("github", {"allow": ["GET /o/r.git/info/refs?service=git-upload-pack", "POST /o/r.git/git-upload-pack"],
                    "ask": ["POST /o/r.git/git-receive-pack", "POST /o/r/git-receive-pack"]}),
        ("gitlab", {"allow": ["GET /api/v4/projects/g%2Fp", "POST /api/v4/projects/g%2Fp/merge_requests", "POST /g/s/p.git/git-upload-pack",
                              "GET /api/v4/projects/1/repository/files/variables.tf"],
                    "ask": ["PUT /api/v4/projects/1/merge_requests/2/merge", "GET /api/v4/projects/g%2Fp/variables.json",
                            "POST /api/v4/user/personal_access_tokens", "POST /g/p.git/git-receive-pack", "GET /jwt/auth"]}),
        ("openai", {"allow": ["POST /v1/responses", "GET /v1/models"], "ask": ["POST /v1/organization/admin_api_keys", "POST /v1/realtime/sessions"]}),
        ("anthropic", {"allow": ["POST /v1/messages"], "ask": ["POST /v1/organizations/invites"]}),
        ("npm", {"allow": ["GET /@a%2fb", "GET /x/a/-/a-1.tgz", "POST /-/npm/v1/security/advisories/bulk", "POST /x/-/npm/v1/security/audits/quick"],
                 "deny": ["PUT /a", "DELETE /a/-rev/1", "POST /-/npm/v1/tokens", "GET /-/npm/v1/tokens", "POST /-/npm/v1/user"]}),
        ("pypi", {"allow": ["GET /simple/a/", "HEAD /a.whl"], "deny": ["POST /legacy/", "PATCH /a"]}),
    ],
)  # fmt: skip
def test_presets(preset, name, lines):
    assert wrong(preset[name], **lines) == {}


def test_a_users_allow_adds_to_a_preset_unless_it_repeats_part_of_it(judge_of):
    judge = judge_of(
        "github", allow=["PUT /api/v3/repos/o/r/pulls/*/merge", "POST /o/r.git/git-receive-pack", "GET /login/a"]
    )
    allowed = ["GET /user", "PUT /api/v3/repos/o/r/pulls/1/merge", "POST /o/r.git/git-receive-pack", "GET /login/a"]
    assert wrong(judge, allow=allowed, ask=["POST /o/x.git/git-receive-pack"]) == {}
    judge = judge_of("github", allow=["GET /repos/o/*"], default="deny")
    assert wrong(judge, allow=["GET /repos/o/r"], deny=["GET /user", "POST /repos/o/r/pulls"]) == {}
    assert wrong(judge_of("github", deny=["POST *"]), allow=["GET /user"], deny=["POST /repos/o/r/pulls"]) == {}


READ, MERGE = "{ viewer { login } }", "mutation { mergePullRequest(input: {}) { a } }"


@pytest.mark.parametrize("path", ["/graphql", "/api/graphql"])
@pytest.mark.parametrize(
    ("verdict", "body"),
    [
        ("allow", {"query": READ, "variables": {"query": MERGE}, "operationName": None}),
        ("allow", {"query": 'query mutation { search(query: "mutation { a }") { mutation } } # mutation { b }'}),
        ("allow", {"query": "mutation A($a: B!) { x: createPullRequest(input: $a) { id } ...F __typename } fragment F on Mutation { addComment { a } ...F }"}),
        ("allow", [{"query": READ}, {"query": "mutation { addComment { a } }"}]),
        ("ask", {"query": MERGE}),
        ("ask", {"query": "mutation { addComment: mergePullRequest { a } }"}),
        ("ask", {"query": "mutation { addComment { a } ... on Mutation { ... { deleteRef { a } } } }"}),
        ("ask", {"query": "mutation { ...F } fragment F on Mutation { deleteRef { a } } fragment F on Mutation { addComment { a } }"}),
        ("ask", {"query": "query A { a } mutation B { deleteRef { a } }", "operationName": "A"}),
        ("ask", {"query": "mutation { addComment { a } ...Missing }"}),
        ("ask", {"query": "subscription { a }"}),
        ("ask", [{"query": READ}, {"query": MERGE}]),
        ("ask", {"query": READ, "_json": [{"query": MERGE}]}),
        ("ask", {"query": READ, "extensions": {"persistedQuery": {"sha256Hash": "a"}}}),
        ("ask", {"query": [MERGE]}),
        ("ask", {"query": "{ a"}),
        pytest.param("ask", {"query": "{a" * 5000 + "}" * 5000}, id="deep"),
        pytest.param("ask", {"query": "{" + "a " * 30_000 + "}"}, id="long"),
        pytest.param("ask", b"[" * 100_000, id="deep-json"),
        ("ask", b'{"query": "mutation { deleteRef { a } }", "query": "{ a }"}'),
        ("ask", b"\xff"),
        ("ask", b""),
        ("ask", None),
    ],
)  # fmt: skip
def test_graphql_goes_by_operation(preset, path, verdict, body):
    assert preset["github"].request(http(f"POST {path}", body)).verdict == verdict


def test_graphql_outside_a_json_body(preset):
    hidden = "query=mutation%7BdeleteRef%7Ba%7D%7D"
    asking = [
        http(f"GET /graphql?{hidden}"),
        http(f"POST /graphql?{hidden}", {"query": READ}),
        http("POST /graphql", {"query": READ, "variables": f"&{hidden}&"}, content_type=FORM),
        http("POST /graphql", {"query": READ}, content_encoding="br"),
        http("POST /graphql", {"query": READ}, content_type="application/json; charset=utf-7"),
        http("GET /graphql", upgrade="websocket"),
    ]
    assert {preset["github"].request(each).verdict for each in asking} == {"ask"}
    as_curl_sends = http("POST /graphql", {"query": 'query($a: Int = 1) { b(c: "d=e&f=g; h=i") }'}, content_type=FORM)
    assert {preset["github"].request(each).verdict for each in (as_curl_sends, http("GET /graphql"))} == {"allow"}


def test_what_cannot_be_read_gets_no_grant_and_may_be_what_is_denied(preset, judge_of):
    ruling = preset["github"].request(http("POST /graphql", None))
    assert "over 1 MiB" in ruling.reason and not ruling.permissions
    judge = judge_of("github", deny=["POST /graphql mutation.delete*"])
    assert [judge.request(http("POST /graphql", body)).verdict for body in (None, {"query": READ})] == ["deny", "allow"]


def test_the_graphql_parser_is_loaded_only_for_graphql():
    source = "import sys, shellguard.policy.rules.requests, shellguard.policy.files.layers; sys.exit('graphql' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", source], cwd=REPOSITORY).returncode == 0


def test_a_method_that_is_a_glob_gets_no_grant(preset):
    for request in (http("* /repos/a/b"), http("GET /repos/a/b?_method=*"), http("GET /repos/a/b?_method=D*")):
        ruling = preset["github"].request(request)
        assert (ruling.verdict, ruling.permissions) == ("ask", ())


def test_the_rule_for_a_path_with_a_real_colon_matches_just_that():
    glob = RequestGlob(exact_text("GET", "/a/:b", ""))
    assert [glob.matches_path(path, loosely=False) for path in ("/a/:b", "/a/b")] == [True, False]
