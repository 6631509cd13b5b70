from requests.adapters import BaseAdapter, HTTPAdapter


class Relaying(BaseAdapter):
    """Its connections are out of the crawler's sight."""

    def send(self, request, **options):
        return HTTPAdapter().send(request, **options)
