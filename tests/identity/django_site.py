"""Django's admin with two users: python -m tests.identity.django_site ADDRESS PORT FOLDER"""

import sys
import time
from pathlib import Path
from wsgiref.simple_server import make_server

import django
from django.conf import settings

PASSWORDS = {"ann": "anns-long-password", "bob": "bobs-long-password"}
urlpatterns = []


def serve(address, port, folder):
    contrib = "django.contrib."
    processors = [
        "django.template.context_processors.request",
        f"{contrib}auth.context_processors.auth",
        f"{contrib}messages.context_processors.messages",
    ]
    engine = {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
    settings.configure(
        SECRET_KEY="for a test",
        ALLOWED_HOSTS=[address],
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "site.db"}},
        INSTALLED_APPS=[contrib + app for app in ("admin", "auth", "contenttypes", "sessions", "messages")],
        MIDDLEWARE=[
            f"{contrib}sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            f"{contrib}auth.middleware.AuthenticationMiddleware",
            f"{contrib}messages.middleware.MessageMiddleware",
        ],
        PASSWORD_HASHERS=[f"{contrib}auth.hashers.MD5PasswordHasher"],
        TEMPLATES=[engine | {"OPTIONS": {"context_processors": processors}}],
    )
    django.setup()
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    urlpatterns.append(path("admin/", admin.site.urls))
    call_command("migrate", verbosity=0)
    for name, password in PASSWORDS.items():
        User.objects.create_superuser(name, password=password)
    application = get_wsgi_application()

    def logged(environ, start_response):
        with (folder / "requests.log").open("a") as log:
            print(time.time(), environ["REQUEST_METHOD"], file=log)
        return application(environ, start_response)

    server = make_server(address, port, logged)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
