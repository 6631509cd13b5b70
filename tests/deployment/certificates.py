import trustme


def issue(folder):
    """Return the files of a private CA, and of its certificate and key for 127.0.0.1 alone."""
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    files = folder / "ca.pem", folder / "server.pem", folder / "server.key"
    for pem, file in zip((authority.cert_pem, leaf.cert_chain_pems[0], leaf.private_key_pem), files, strict=True):
        pem.write_to_path(file)
    return files
