"""What a user would name in `Crawl.authorize(login=...)`."""


def form(session, secrets):
    session.get("/login")
    session.post("/login", data=secrets, allow_redirects=False)


def careless(session, secrets):
    raise RuntimeError(f"{secrets['password']} was not accepted")


def django_admin(session, secrets):
    session.get("/admin/login/")
    session.post("/admin/login/?next=/admin/", data={**secrets, "csrfmiddlewaretoken": session.cookies["csrftoken"]})
