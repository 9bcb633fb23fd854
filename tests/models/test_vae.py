import torch

from common.models.vae import EdgeVAE, edge_map


def test_edges_are_blind_to_the_sign_and_nearly_to_the_size_of_a_contrast():
    slices = 5 * torch.randn(2, 2, 32, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(edge_map(1 - slices), edge_map(slices), atol=1e-5, rtol=0)
    torch.testing.assert_close(edge_map(3 * slices), edge_map(slices), atol=0.1, rtol=0)
    torch.testing.assert_close(edge_map(slices[1:, 1:]), edge_map(slices)[1:, 1:])


def test_an_edge_is_where_the_step_is():
    slices = torch.zeros(1, 1, 16, 16)
    slices[..., 8:] = 1
    assert edge_map(slices)[0, 0].sum(0).nonzero().flatten().tolist() == [7, 8]


def test_only_the_switch_lets_edges_reach_the_decoder():
    torch.manual_seed(0)
    first, second = torch.randn(2, 1, 1, 32, 48)
    for edges in (True, False):
        vae = EdgeVAE(1, widths=[4, 4, 4, 4], latent_channels=2, edges=edges).eval()
        a, b = (vae.decode(vae.encode(first)[0], vae.edge_features(x)) for x in (first, second))
        assert a.shape == first.shape
        assert torch.equal(a, b) != edges
